import { open } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { whileLocked } from "../../../src/node/store/lock.js";
import { tempFolder } from "../../support.js";
import { failure, interceptHandles, tempStore } from "./support.js";

test("the callers of one process take a lock in the order in which they came", async () => {
  const { session } = await tempStore().write("a");
  const titles = Array.from({ length: 30 }, (_, n) => `${n}`);
  const order = [];
  const lock = join(tempFolder(), "lock");
  await Promise.all(
    titles.map((title) => whileLocked(lock, () => session.update({ title }).then(() => order.push(title)))),
  );
  expect(order).toEqual(titles);
});

test("an open waits out a process that is asking whether the session is live", async () => {
  const { session, log } = await tempStore().write("a");
  const { tryLock } = await import("fs-native-extensions");
  const asker = await open(log);
  expect(tryLock(asker.fd, { shared: true })).toBe(true);
  const [writer] = await Promise.all([
    session.open(),
    new Promise((go) => setTimeout(go, 100)).then(() => asker.close()),
  ]);
  expect(await session.isLive()).toBe(true);
  await writer.close();
});

test("a volume that cannot sync a directory is accepted, and one that fails to is not", async () => {
  const { write } = tempStore();
  let code = "EINVAL";
  await interceptHandles("sync", async (sync, ...args) => sync(...args)).then((spy) => {
    const real = spy.getMockImplementation();
    spy.mockImplementation(async function () {
      if ((await this.stat()).isDirectory()) throw Object.assign(new Error(code), { code });
      return real.call(this);
    });
  });
  const { session } = await write("a");
  code = "EIO";
  await expect(session.fork("b")).rejects.toMatchObject(failure("store", "EIO"));
});
