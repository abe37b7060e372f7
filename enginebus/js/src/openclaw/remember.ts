/** Bounds each map of what is remembered by session or by child. */
const maxRemembered = 16 << 10;

/** Sets a key, and makes room by dropping the one that was set longest ago. */
export function remember<T>(map: Map<string, T>, key: string, value: T): void {
  map.delete(key);
  map.set(key, value);
  if (map.size > maxRemembered) map.delete(map.keys().next().value ?? key);
}
