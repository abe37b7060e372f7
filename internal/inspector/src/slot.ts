/** Holds a view for as long as its key stays the same, and ends its work when that changes. */
export class Slot<T> {
  private held: { key: string; view: T; work: AbortController } | undefined;

  get(key: unknown[], make: (signal: AbortSignal) => T): T {
    if (this.held?.key !== JSON.stringify(key)) {
      this.clear();
      const work = new AbortController();
      this.held = { key: JSON.stringify(key), view: make(work.signal), work };
    }
    return this.held.view;
  }

  clear(): void {
    this.held?.work.abort();
    this.held = undefined;
  }
}
