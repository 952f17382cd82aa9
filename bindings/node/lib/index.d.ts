/// <reference types="node" />
/// <reference lib="esnext.disposable" />

/** Text such as '10m', or milliseconds. */
export type Duration = string | number
/** Text such as '256MiB', or bytes. */
export type Size = string | number
/** A number of something, or 'off' or false where docs/options.md allows it. */
export type Limit = number | 'off' | false

export type Part = string | number | bigint | boolean | null | Date | Uint8Array
/** One part, or an array of them. */
export type Key = Part | readonly Part[]
export type IdType = 'int' | 'uuid' | 'text' | 'text_ci' | 'date'
export type Mode = 'normal' | 'degraded' | 'cache-only' | 'bypass'

/**
 * - 'done': Redis has it.
 * - 'queued': the key is invalidated in this process, and in the others once Redis is back.
 * - 'dropped': the value was not stored. It is over maxValue, or a higher version is cached.
 */
export type Write = 'done' | 'queued' | 'dropped'

/** What callers get of a loader's result: null stands for undefined too. */
export type Loaded<T> = T extends undefined | void ? null : T

export interface Answer<T> {
  value: T
  source: 'l1' | 'l2' | 'origin' | 'fallback'
  stale: boolean
  /** In milliseconds. */
  age: number
}

/** Such as console, or pino's. */
export interface Logger {
  info(line: string): void
  warn(line: string): void
  error(line: string): void
}

export interface Codec {
  /** Values that were stored under another name are misses. */
  name: string
  encode(value: any): string | Uint8Array
  decode(data: Buffer): unknown
}

/** docs/options.md has the meanings and defaults of those without a comment, here and below. */
export interface CacheOptions {
  namespace?: string
  memory?: Size
  maxEntries?: Limit
  maxValue?: Size
  maxLag?: Duration
  redisTimeout?: Duration
  logSize?: Size
  tlsCa?: string
  tlsCert?: string
  tlsKey?: string
  channel?: string
  /** If false, every read runs its loader and nothing is stored. */
  enabled?: boolean
  /** By default, warnings and errors go to the console. */
  logger?: Logger
}

export interface OriginOptions {
  maxLoads?: number
  /** 30 s by default. */
  loadTimeout?: Duration
  maxLoadRate?: Limit
  breakerFailures?: Limit
  breakerPause?: Duration
  outageReloads?: Limit
}

/** The limits and the breaker that the spaces of one database share. */
export interface Origin {
  readonly name: string
}

export interface SpaceOptions<T = unknown> extends OriginOptions {
  ttl?: Duration
  jitter?: string | false
  l1Ttl?: Duration | false
  absentTtl?: Duration | false
  refreshAhead?: string | false
  staleWhileRefresh?: Duration | false
  staleIfError?: Duration | false
  softTimeout?: Duration | false
  secondDelete?: Duration | false
  schema?: string | number
  /** The origin of a sidecar whose feed invalidates the space. */
  followed?: string
  optional?: boolean
  fallback?: T
  maxBatch?: number
  filterErrorRate?: string
  filterRebuildEvery?: Duration
  /** How many parts a key has. */
  parts?: number
  /** The type of each part, which gives it the sidecar's normal form. */
  id?: IdType | readonly (IdType | null)[]
  origin?: Origin
  codec?: Codec
  /** Gives all callers one object, which is neither frozen nor copied. */
  share?: boolean
  /** The errors of a loader that allow a stale copy, and count for the breaker: `isOutage`. */
  staleOn?: (error: any) => boolean
  /** A caller that meets a refresh gets the cached value, and does not wait for the load. */
  background?: boolean
  /** Every key that has a row. It turns the key filter on. */
  allKeys?: () => Iterable<Key> | AsyncIterable<Key> | PromiseLike<Iterable<Key>>
}

export interface CachedOptions<A extends unknown[], T> extends SpaceOptions<T> {
  /** Chooses the key. For an array of parts, also give `parts` or `id`. */
  key?: (...args: A) => Key
  tags?: Tags | ((...args: A) => Tags)
}

export type Tags = string | readonly string[]

export interface Abortable {
  signal?: AbortSignal
}

export interface ReadOptions extends Abortable {
  ttl?: Duration
  tags?: Tags
}

export interface SetOptions {
  /** It may be 'forever'. */
  ttl?: Duration
  tags?: Tags
  /** A value of a higher version is not replaced. */
  version?: number | bigint
}

export interface WaitOptions extends Abortable {
  timeout?: Duration
}

/** The counters and gauges of docs/metrics.md, such as l1Hits. */
export type Stats = Record<string, number>

/** Gives the rows of these keys. A key that it leaves out has none. */
export type BatchLoader<K, T> = (
  keys: K[],
) => ReadonlyMap<any, T> | PromiseLike<ReadonlyMap<any, T>>

/** One argument, or an array of them. */
export type BatchKey<A extends unknown[]> = A extends [infer Only] ? Only : A

/** A cached function. Its methods take the function's own arguments. */
export interface Cached<A extends unknown[], T> {
  (...args: A): Promise<T>
  /** The same function, whose wait ends when the signal is aborted. */
  withSignal(signal: AbortSignal | undefined): (...args: A) => Promise<T>
  /** Calls it, and also says where the value came from. */
  answer(...args: A): Promise<Answer<T>>
  /** The cached value or undefined. It never loads. */
  peek(...args: A): Promise<T | undefined>
  /** Stores a value as if the function had returned it. */
  set(value: T, ...args: A): Promise<Write>
  /** Drops the value in every process. Commit to the database first. */
  invalidate(...args: A): Promise<Write>
  /** Drops every value whose key begins with these parts. */
  invalidatePrefix(...parts: Part[]): Promise<Write>
  clear(): Promise<Write>
  /** Makes a function for many keys, which gives `loader` only those that are not cached. */
  batch(
    loader: BatchLoader<BatchKey<A>, T>,
  ): (keys: Iterable<BatchKey<A>>, options?: Abortable) => Promise<(T | null)[]>
  stats(): Stats
}

/** Keys that are read with a loader at each call. */
export interface Space<T = unknown> {
  readonly name: string
  /** The cached value. If there is none, one caller in the fleet runs its loader. */
  getOrLoad<V extends T>(
    key: Key,
    loader: () => V | PromiseLike<V>,
    options?: ReadOptions,
  ): Promise<Loaded<V>>
  /** The same, and also says where the value came from. */
  answer<V extends T>(
    key: Key,
    loader: () => V | PromiseLike<V>,
    options?: ReadOptions,
  ): Promise<Answer<Loaded<V>>>
  /** The values, in the order of their keys. */
  getMany<K extends Key, V extends T>(
    keys: Iterable<K>,
    loader: BatchLoader<K, V>,
    options?: ReadOptions,
  ): Promise<(Loaded<V> | null)[]>
  /** Looks in memory and in Redis, and never loads. */
  peek(key: Key, options?: Abortable): Promise<T | null | undefined>
  /** Replaces the value in every process. */
  set(key: Key, value: T, options?: SetOptions): Promise<Write>
  /** Drops the value in every process. Commit to the database first. */
  invalidate(key: Key): Promise<Write>
  /** Drops every value whose key begins with these parts. */
  invalidatePrefix(...parts: Part[]): Promise<Write>
  clear(): Promise<Write>
  stats(): Stats
}

/** A cache for the whole process, or for one worker thread. It connects at its first use. */
export class Cache {
  constructor(redis: string, options?: CacheOptions)
  /** A cache without Redis. Other processes never hear of its invalidations. */
  static local(options?: CacheOptions): Cache
  enabled: boolean

  /** Caches a function under the keys `name:argument:argument...`. */
  cached<A extends unknown[], R>(
    name: string,
    load: (this: void, ...args: A) => R,
    options?: CachedOptions<A, Loaded<Awaited<R>>>,
  ): Cached<A, Loaded<Awaited<R>>>
  space<T = unknown>(name: string, options?: SpaceOptions<T>): Space<T>
  /** Give it as `origin` to the functions and spaces that read one database. */
  origin(name: string, options?: OriginOptions): Origin

  /** Drops a whole key, such as 'order:1:7'. */
  invalidate(key: string): Promise<Write>
  /** Drops every key that begins with these whole parts, such as 'order:1'. */
  invalidatePrefix(prefix: string): Promise<Write>
  /** Drops every value with this tag, in every space. */
  invalidateTag(tag: string): Promise<Write>
  /** Empties the space of this name, and those under it: 'shop' clears 'shop:order' too. */
  clear(name: string): Promise<Write>
  /** Catches up with every write that has ended anywhere, or rejects with a RedisError. */
  sync(options?: WaitOptions): Promise<void>
  /** Waits until Redis has every earlier write of this cache, and its second delete. */
  flush(options?: WaitOptions): Promise<Write>

  /** For this cache. It returns to normal after the duration, or 15 minutes. */
  setMode(mode: Mode, duration?: Duration): void
  stats(): Stats
  /** Every metric in the Prometheus text format. */
  prometheus(): string

  /** Sends what is queued and ends the waits. False if an invalidation never reached Redis. */
  close(): Promise<boolean>
  [Symbol.asyncDispose](): Promise<void>
}

/** A load under way. */
export interface Load {
  ttl?: Duration
  /** Of the row that was read. */
  version?: number | bigint
  /** Invalidating any of these tags drops the value. */
  tag(...tags: string[]): void
}

/** Inside a cached function or a loader: its load. */
export function loading(): Load

/** Until `work` has ended, its reads run every loader, and cache nothing that they load. */
export function bypass<T>(work: () => T | PromiseLike<T>): Promise<T>

/** Whether an error, or its cause, says that something could not be reached in time. */
export function isOutage(error: unknown): boolean

export const version: string

/** The base of Tierce's own errors. */
export class TierceError extends Error {}
/** The codec cannot carry a value. */
export class EncodeError extends TierceError {}
/** The load that this call waited for has failed, and there is no stale copy. */
export class LoadError extends TierceError {}
/** The load was refused to protect the origin, and there is no stale copy. */
export class ShedError extends LoadError {}
/** Neither a value nor the turn to load it came within loadTimeout. */
export class LoadTimeoutError extends TierceError {}
/** The call needs an answer from Redis, and got none. */
export class RedisError extends TierceError {}
export class ClosedError extends TierceError {}
