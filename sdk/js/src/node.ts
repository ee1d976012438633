// The package's entry in Node. The sockets of all clients are in one worker thread, which answers the server's pings
// while a handler blocks the main thread.

import { Worker } from "node:worker_threads";
import { Client } from "./client.js";
import type { ConnectOptions } from "./connection.js";
import { describe } from "./errors.js";
import type { Platform, SocketEvents } from "./platform.js";
import type { Command, Report } from "./worker.js";

export * from "./api.js";

/** `unread` counts the bytes that the worker has posted and this thread has yet to handle. Both threads share it. */
const sockets = new Map<number, { events: SocketEvents; unread: Int32Array }>();
let lastSocket = 0;
let worker: Worker | undefined;

function startWorker(): Worker {
  // The program's own flags, such as --import or --input-type, are not meant for this thread.
  const started = new Worker(new URL("./worker.js", import.meta.url), { execArgv: [] });
  started.on("message", handle);
  started.on("error", (error) => {
    worker = undefined;
    const reason = `the thread for sockets failed (a bundler must leave the package ramify external): ${describe(error)}`;
    for (const id of [...sockets.keys()]) handle({ id, event: "close", reason });
  });
  return started;
}

function handle(report: Report): void {
  const socket = sockets.get(report.id);
  if (!socket) return;
  switch (report.event) {
    case "open":
      return socket.events.open();
    case "message":
      Atomics.sub(socket.unread, 0, report.cost);
      return socket.events.message(report.bytes);
    case "close":
      sockets.delete(report.id);
      if (sockets.size === 0) worker?.unref();
      return socket.events.close(report.reason, report.foreign);
  }
}

const post = (command: Command) => worker?.postMessage(command);

const node: Platform = {
  pinsCertificates: true,

  open(target, events) {
    const id = ++lastSocket;
    const unread = new Int32Array(new SharedArrayBuffer(4));
    const received = new Int32Array(new SharedArrayBuffer(4));
    worker ??= startWorker();
    worker.ref();
    sockets.set(id, { events, unread });
    post({ id, action: "open", target, unread, received });
    return {
      send: (bytes) => post({ id, action: "send", bytes }),
      close: () => post({ id, action: "close" }),
      hasReceived: () => Atomics.exchange(received, 0, 0) === 1,
    };
  },
};

/** Connects to a cluster. It tries for 10 s, or until `signal` aborts if there is one. From then on the client reconnects by itself. */
export function connect(options: ConnectOptions): Promise<Client> {
  return Client.connect(node, options);
}
