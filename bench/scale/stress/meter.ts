const TICK_MS = 4;

function processCpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** The CPU time of this process and the longest block of its event loop, without the benchmark's own work. */
export class Meter {
  /** The longest gap between two ticks of a timer, counting no more of it than the process spent on a CPU. */
  blockedMs = 0;
  #uncountedMs = processCpuMs();
  #last = { wall: performance.now(), cpu: processCpuMs() };

  constructor() {
    setInterval(() => this.tick(), TICK_MS).unref();
  }

  get cpuMs(): number {
    return processCpuMs() - this.#uncountedMs;
  }

  tick(): void {
    const now = { wall: performance.now(), cpu: processCpuMs() };
    this.blockedMs = Math.max(this.blockedMs, Math.min(now.wall - this.#last.wall, now.cpu - this.#last.cpu));
    this.#last = now;
  }

  /** Stops both clocks during `work`. A block that it interrupts goes on afterwards. */
  aside<T>(work: () => T): T {
    const [wall, cpu] = [performance.now(), processCpuMs()];
    const value = work();
    const spent = processCpuMs() - cpu;
    this.#uncountedMs += spent;
    this.#last = { wall: this.#last.wall + performance.now() - wall, cpu: this.#last.cpu + spent };
    return value;
  }

  retainedHeap(): number {
    return this.aside(() => {
      gc!();
      return process.memoryUsage().heapUsed;
    });
  }
}
