// All that the package exports besides `connect`, which differs between Node and browsers.

export type { Cache, CacheOptions, Loader } from "./cache.js";
export type { Client, RequestOptions } from "./client.js";
export type { ConnectOptions } from "./connection.js";
export type { ConsumeOptions, Consumer } from "./consumer.js";
export type { Delivery, ReplyOptions } from "./delivery.js";
export { RamifyError, type ErrorCode, type ErrorKind } from "./errors.js";
export type { Abortable, Body, Message, MessageFields, Prop } from "./message.js";
export type { PutOptions, Receipt } from "./producer.js";
export type { Gap, ListenOptions, Subscriber, SubscriberEvent } from "./subscriber.js";
export type { Change, Table, TableOptions } from "./table.js";
export type { TokenSource } from "./tokens.js";
