export { fakeApi } from "./fake/fake-api.js";
export type { FakeApi, FakeCall, FakeMessage, FakeOptions, FakeReply, FakeRequest, FakeScript } from "./fake/types.js";
export type { FakeServer } from "./wire/server.js";
export { record, type Recorder, type StreamingClient } from "./fixture/record.js";
export { type Player, replay } from "./fixture/replay.js";
export type { Fixture } from "./fixture/format.js";
export { storeConformance, type StoreCheck } from "./stores/conformance.js";
