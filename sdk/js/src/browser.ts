// The package's entry in browsers, and wherever else there is a standard WebSocket.

import { Client } from "./client.js";
import type { ConnectOptions } from "./connection.js";
import { SUBPROTOCOL, type Platform } from "./platform.js";

export * from "./api.js";

const browser: Platform = {
  pinsCertificates: false,

  open({ url }, events) {
    const socket = new WebSocket(url, SUBPROTOCOL);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => events.open();
    socket.onmessage = ({ data }) => events.message(new Uint8Array(data as ArrayBuffer));
    // A browser does not say why a connection failed.
    socket.onclose = () => events.close("the connection failed or was closed; if it never opens, see that --http-origins names this page's origin");
    return socket;
  },

  watchNetwork(listener) {
    const watching = new AbortController();
    if (typeof addEventListener === "function") {
      addEventListener("online", () => listener(true), { signal: watching.signal });
      addEventListener("offline", () => listener(false), { signal: watching.signal });
    }
    return () => watching.abort();
  },
};

/** Connects to a cluster. It tries for 10 s, or until `signal` aborts if there is one. From then on the client reconnects by itself. */
export function connect(options: ConnectOptions): Promise<Client> {
  return Client.connect(browser, options);
}
