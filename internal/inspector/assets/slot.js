export class Slot {
    held;
    get(key, make) {
        if (this.held?.key !== JSON.stringify(key)) {
            this.clear();
            const work = new AbortController();
            this.held = { key: JSON.stringify(key), view: make(work.signal), work };
        }
        return this.held.view;
    }
    clear() {
        this.held?.work.abort();
        this.held = undefined;
    }
}
