// What these tests use of Node 24. The repository's types are those of Node 20, the oldest that the SDK runs on.
declare module "node:sqlite" {
  export class DatabaseSync {
    constructor(path: string, options: { readOnly: boolean });
    prepare(sql: string): { all(): Record<string, unknown>[] };
    close(): void;
  }
}

declare module "zlib" {
  export function zstdDecompressSync(data: Uint8Array): Buffer;
}
