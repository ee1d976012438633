// What differs between Node and browsers.

export interface Target {
  url: string;
  /** If set, the server must have a certificate from the CA with this fingerprint. Otherwise TLS makes its ordinary checks. */
  fingerprint?: string;
}

export const SUBPROTOCOL = "ramify.msgpack";

export interface SocketEvents {
  /** The server has been verified, so the token may be sent. */
  open(): void;
  message(bytes: Uint8Array): void;
  /** `foreign` says that the server's CA is not the one that the target names. */
  close(reason: string, foreign?: boolean): void;
}

export interface Socket {
  /** The frame leaves even if the caller blocks right afterwards. */
  send(bytes: Uint8Array<ArrayBuffer>): void;
  close(): void;
  /** Reports whether any bytes have come since the last call, even a part of a frame. A browser cannot tell. */
  hasReceived?(): boolean;
}

export interface Platform {
  /** Whether `open` can check a fingerprint. */
  pinsCertificates: boolean;
  open(target: Target, events: SocketEvents): Socket;
  /** Reports when the device goes online or offline, until the function that it returns is called. */
  watchNetwork?(listener: (online: boolean) => void): () => void;
}
