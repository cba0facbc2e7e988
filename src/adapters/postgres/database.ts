// The query interface that the store uses, and the keys of its rows.
import { createHash } from "node:crypto";
import { escape } from "../sql-text.js";

/** The part of a `pg` pool that is used. Each query is one whole transaction, so a frozen process holds no lock. */
export interface Pool {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[] }>;
}

export interface Database {
  /** The schema's name, quoted for use in SQL. */
  schema: string;
  query<Row>(text: string, values: unknown[]): Promise<Row[]>;
}

/** SQL that makes its statement's commit durable, also where the server or the role has switched that off. */
export const DURABLY = `CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`;

/** A session's primary key is a hash, because an id can be longer than an index allows. */
export const keyOf = (id: string): Buffer => createHash("sha256").update(escape(id)).digest();
