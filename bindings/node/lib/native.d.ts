/** What ../native gives, and what it calls. An `Id` has a character for each of its bytes. */
export type Id = string
export type Data = string | Uint8Array

/** The cause of an error, a value, or a cursor and a page of ids. */
export type Content = Data | [bigint, ...Id[]] | undefined

export interface Hooks {
  reply(
    request: number,
    result: number,
    content: Content,
    hasLoad: boolean,
    source: number,
    stale: boolean,
    age: number,
  ): void
  /** These kept values have left L1. */
  release(...kept: number[]): void
  log(level: number, line: string): void
  /** A key filter wants its ids, through scanIds and endScan. */
  scan(scanner: number): void
  partOf(value: unknown, index: number, space: string): Data | boolean | null
  errorFor(result: number, why: string): Error
}

export interface Starter {
  /** The reply may come before it returns. */
  start(
    request: number,
    milliseconds: number | bigint,
    data: Data | undefined,
    tags: readonly string[] | undefined,
    amount: number | bigint,
    operation: number,
    name: Id,
  ): void
}

/** The number of a kept value, one to decode, null for no such row, or undefined for a miss. */
export type Hit = number | Data | null | undefined

export interface NativeSpace extends Starter {
  maxBatch: number
  loadTimeoutMs: number
  hit(...parts: unknown[]): Hit
  /** An Int32Array's: the number of a kept value or 0, and then the parts of a key. */
  numbers: ArrayBuffer
  /** As hit, with the parts in `numbers`, where it also puts the number of a kept value. */
  hitByNumbers(): Exclude<Hit, number>
  /** As hit, for a caller that would not load. */
  look(...parts: unknown[]): Hit
  keep(id: Id, data: Data, kept: number, weight: number): boolean
  id(...parts: unknown[]): Id
  parts(id: Id): string[]
  complete(
    request: number,
    ttl: number,
    data: Data | undefined,
    tags: readonly string[],
    version: number | bigint,
  ): number | undefined
  /** Fails the load, and replies again: with a stale copy or the fallback, or else an error. */
  fallBack(request: number, why: string): void
  scanIds(ids: Id[]): boolean
  endScan(failure?: string): void
  stats(): Record<string, number>
}

/** Its spaces may be used only while it is reachable. Settings are names and texts in turn. */
export interface NativeCache extends Starter {
  origin(name: [string], settings: string[]): void
  space(
    names: [space: string, origin?: string],
    settings: string[],
    types: string[],
    fallback: Data | undefined,
    isBinary: boolean,
    scanner: number | undefined,
  ): NativeSpace
  giveUp(request: number): void
  doChores(): void
  setMode(mode: string, milliseconds: number): void
  stats(): Record<string, number>
  prometheus(): string
  /** Both give "", or what never reached Redis. */
  close(): Promise<string>
  closeNow(): string | undefined
}

export interface Addon {
  open(settings: string[], hooks: Hooks): NativeCache
  parseDuration(text: [string]): number
  constants: Record<string, number>
  cacheOptions: Record<string, string>
  spaceOptions: Record<string, string>
  version: string
}
