import { once } from "node:events";
import { connect, createServer } from "node:net";

/**
 * Passes TCP connections on to an address, and can hold or cut them.
 * @param {import("node:test").TestContext} t
 * @param {string} address
 */
export async function startRelay(t, address) {
  /** @type {Set<import("node:net").Socket>} */
  const sockets = new Set();
  let open = true;
  const server = createServer((near) => {
    if (!open) return void near.destroy();
    const far = connect(Number(address.split(":").at(-1)), "127.0.0.1");
    for (const socket of [near, far]) {
      sockets.add(socket);
      socket.on("error", () => undefined);
    }
    near.pipe(far).pipe(near);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const relay = {
    address: `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`,
    /** Nothing more passes on the present connections. */
    freeze() {
      for (const socket of sockets) socket.unpipe();
    },
    /** Breaks every connection, and takes no more until `mend`. */
    cut() {
      open = false;
      for (const socket of sockets) socket.destroy();
    },
    mend() {
      open = true;
    },
  };
  t.after(() => {
    relay.cut();
    server.close();
  });
  return relay;
}
