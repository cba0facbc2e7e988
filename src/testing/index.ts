export { fakeApi } from "./fake/fake-api.js";
export type { FakeApi, FakeCall, FakeMessage, FakeOptions, FakeReply, FakeRequest, FakeScript } from "./fake/types.js";
export type { FakeServer } from "./wire/server.js";
