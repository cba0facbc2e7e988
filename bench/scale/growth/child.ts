// One workload on one store, in a fresh process. It prints a `Pair`.
import { memoryStore } from "fuseloop";
import { openStore, type Place } from "../stores.js";
import { WORKLOADS } from "./workloads.js";

export interface Job {
  workload: keyof typeof WORKLOADS;
  place: Place | undefined;
  share: number;
}

const { workload, place, share } = JSON.parse(process.argv[2]!) as Job;
console.log(JSON.stringify(await WORKLOADS[workload](place ? openStore(place) : memoryStore(), share)));
