import type { Cache, SpaceOptions } from './index'

/** A store for Keyv 5, and so for cache-manager and NestJS. */
export class KeyvTierce {
  /** With a URL it opens a cache of its own, which `disconnect` closes. */
  constructor(cache: Cache | string, options?: Pick<SpaceOptions, 'l1Ttl' | 'schema' | 'share'>)
  readonly cache: Cache
  opts: { dialect: string; url: string }
  namespace?: string
  get(key: string): Promise<any>
  getMany(keys: string[]): Promise<any[]>
  /** False if the value may not have been stored. */
  set(key: string, value: unknown, ttl?: number): Promise<boolean>
  delete(key: string): Promise<boolean>
  /** Empties its namespace in every process. */
  clear(): Promise<void>
  iterator(namespace?: string): AsyncGenerator<any[], void>
  disconnect(): Promise<void>
  on(event: string, listener: (...args: any[]) => void): this
}
