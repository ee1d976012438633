// The thread that has Node's sockets. It passes frames on unread, and `ws` answers pings here by itself.

import { once } from "node:events";
import { parentPort } from "node:worker_threads";
import WebSocket from "ws";
import { fetchAuthority } from "./authority.js";
import { describe } from "./errors.js";
import { decode, encode } from "./frames.js";
import { SUBPROTOCOL, type Target } from "./platform.js";

export type Command = { id: number } & (
  | { action: "open"; target: Target; unread: Int32Array; received: Int32Array }
  | { action: "send"; bytes: Uint8Array }
  | { action: "close" }
);

export type Report = { id: number } & (
  | { event: "open" }
  | { event: "message"; bytes: Uint8Array; cost: number }
  | { event: "close"; reason: string; foreign?: boolean }
);

/** While so much waits for the main thread, broadcasts are dropped. Windows and pacing bound all other messages. */
const DROP_BROADCASTS_AT = 32 << 20;
/** With so much waiting, the connection is closed. It also bounds one frame. */
const MAX_UNREAD = 512 << 20;
/** What a waiting frame costs besides its bytes. */
const FRAME_OVERHEAD = 256;
/** How long a server has to answer a close. */
const CLOSE_PATIENCE = 1000;

const connections = new Map<number, { closing: AbortController; socket?: WebSocket }>();
const report = (what: Report, transfer?: ArrayBuffer[]) => parentPort?.postMessage(what, transfer);

parentPort?.on("message", (command: Command) => {
  if (command.action === "open") void run(command);
  else if (command.action === "send") connections.get(command.id)?.socket?.send(command.bytes);
  else connections.get(command.id)?.closing.abort();
});

/** Runs one connection from start to end. */
async function run({ id, target: { url, fingerprint }, unread, received }: Command & { action: "open" }): Promise<void> {
  const closing = new AbortController();
  connections.set(id, { closing });
  try {
    const ca = fingerprint && (await fetchAuthority(url, fingerprint, closing.signal));
    if (fingerprint && !ca) {
      report({ id, event: "close", reason: "the server is of another cluster than the token", foreign: true });
      return;
    }
    closing.signal.throwIfAborted();
    const pinned = ca ? { ca, servername: "ramify", rejectUnauthorized: true } : {};
    const socket = new WebSocket(url, SUBPROTOCOL, { ...pinned, perMessageDeflate: false, maxPayload: MAX_UNREAD });
    connections.set(id, { closing, socket });
    closing.signal.onabort = () => {
      socket.close();
      setTimeout(() => socket.terminate(), CLOSE_PATIENCE);
    };
    socket.on("upgrade", (response) => socket.on("open", () => response.socket.on("data", () => Atomics.store(received, 0, 1))));
    socket.on("open", () => report({ id, event: "open" }));
    socket.on("message", forwarder(id, unread, closing));
    socket.on("error", () => socket.terminate());
    await once(socket, "close");
    report({ id, event: "close", reason: "the connection was closed" });
  } catch (error) {
    report({ id, event: "close", reason: explain(error, url) });
  } finally {
    connections.delete(id);
  }
}

/** A main port speaks only TLS, and answers plain HTTP with the status 400. */
function explain(error: unknown, url: string): string {
  const reason = describe(error);
  if (!url.startsWith("ws:") || !reason.endsWith("response: 400")) return reason;
  return `${reason}. If this is the main port, which needs TLS, give host:port as servers, or the address of --http as url`;
}

/** Returns the function that passes a connection's frames to the main thread. */
function forwarder(id: number, unread: Int32Array, closing: AbortController): (data: Buffer) => void {
  /** The subscriptions whose last frame was the gap that stands for dropped messages. */
  const gapped = new Set<number | undefined>();
  return (data) => {
    const waiting = Atomics.load(unread, 0);
    if (waiting > MAX_UNREAD) closing.abort();
    if (closing.signal.aborted) return;
    if (waiting < DROP_BROADCASTS_AT) gapped.clear();
    let bytes = new Uint8Array(data);
    const frame = waiting < DROP_BROADCASTS_AT ? undefined : decode(bytes);
    // Only the messages of a broadcast have no cursor.
    if (frame?.op === "messages" && !frame.messages?.[0]?.cursor) {
      if (gapped.has(frame.id)) return;
      gapped.add(frame.id);
      bytes = encode({ op: "gap", id: frame.id, reason: "the program was too busy to read", live: true });
    }
    const cost = bytes.length + FRAME_OVERHEAD;
    Atomics.add(unread, 0, cost);
    report({ id, event: "message", bytes, cost }, [bytes.buffer]);
  };
}
