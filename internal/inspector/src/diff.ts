/** Consecutive items that both lists have, or that differ between them. */
export type Hunk<T> = { same: T[] } | { removed: T[]; added: T[] };

/** Bounds the table of a comparison. Beyond it, all between the common ends counts as changed. */
const mostCells = 16_000_000;

/** Compares two lists by their longest common subsequence. */
export function diff<T>(before: T[], after: T[], keyOf: (item: T) => string): Hunk<T>[] {
  const ids = new Map<string, number>();
  const idOf = (item: T) => ids.get(keyOf(item)) ?? ids.set(keyOf(item), ids.size).size - 1;
  const [a, b] = [before.map(idOf), after.map(idOf)];
  const shorter = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < shorter && a[head] === b[head]) head++;
  while (head + tail < shorter && a.at(-1 - tail) === b.at(-1 - tail)) tail++;

  const hunks: Hunk<T>[] = [];
  let [i, j] = [0, 0];
  const keep = (x: number, y: number, length: number) => {
    if (x > i || y > j) hunks.push({ removed: before.slice(i, x), added: after.slice(j, y) });
    const last = hunks.at(-1);
    if (length === 1 && last && "same" in last) last.same.push(after[y] as T);
    else if (length > 0) hunks.push({ same: after.slice(y, y + length) });
    [i, j] = [x + length, y + length];
  };
  keep(0, 0, head);
  for (const [x, y] of common(a.slice(head, a.length - tail), b.slice(head, b.length - tail))) keep(head + x, head + y, 1);
  keep(a.length - tail, b.length - tail, tail);
  return hunks;
}

function* common(a: number[], b: number[]): Generator<[number, number]> {
  if (a.length * b.length > mostCells) return;
  const width = b.length + 1;
  const table = new Uint16Array((a.length + 1) * width);
  const at = (i: number, j: number) => table[i * width + j] ?? 0;
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--)
      table[i * width + j] = a[i] === b[j] ? at(i + 1, j + 1) + 1 : Math.max(at(i + 1, j), at(i, j + 1));
  }
  for (let i = 0, j = 0; i < a.length && j < b.length; ) {
    if (a[i] === b[j]) yield [i++, j++];
    else if (at(i + 1, j) >= at(i, j + 1)) i++;
    else j++;
  }
}

/** Returns how many characters two texts share at their start, and then at their end. Neither parts a word. */
export function sharedEnds(a: string, b: string): [start: number, end: number] {
  const shorter = Math.min(a.length, b.length);
  const isLetter = (character = "") => /[\p{L}\p{N}\ud800-\udfff]/u.test(character);
  const longestWord = 40;
  let [start, end] = [0, 0];
  while (start < shorter && a[start] === b[start]) start++;
  while (start + end < shorter && a.at(-1 - end) === b.at(-1 - end)) end++;
  for (let i = 0; i < longestWord && isLetter(a[start - 1]) && (isLetter(a[start]) || isLetter(b[start])); i++) start--;
  for (let i = 0; i < longestWord && end > 0 && isLetter(a.at(-end)) && (isLetter(a.at(-1 - end)) || isLetter(b.at(-1 - end))); i++) end--;
  return [start, end];
}
