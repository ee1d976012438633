// Where to connect.

import type { ConnectOptions } from "./connection.js";
import { invalid, RamifyError } from "./errors.js";
import type { Platform, Target } from "./platform.js";

/** Lists the servers in their order of preference. `learnt` are the addresses that the last server named. */
export function targetsOf(platform: Platform, options: ConnectOptions, token: string, learnt: string[]): Target[] {
  const urls = [options.url ?? []].flat();
  if (urls.length > 0) return urls.map((url) => ({ url: socketUrl(url) }));
  if (!platform.pinsCertificates) throw invalid("a browser cannot check a cluster's own certificate: give url, the address of an HTTP listener");
  const { a: named, f: fingerprint } = claimsOf(token);
  if (typeof fingerprint !== "string" || !fingerprint) throw invalid("the token is not from `ramify invite`, so it names no cluster: give url");
  const given = [options.servers ?? []].flat();
  const addresses = given.length > 0 ? given : [...(Array.isArray(named) ? named.map(String) : []), ...learnt];
  if (addresses.length === 0) throw invalid("the token names no server: give servers");
  return [...new Set(addresses.map(mainPortUrl))].map((url) => ({ url, fingerprint }));
}

function socketUrl(given: string | URL): string {
  const page = typeof location === "object" ? location.href : undefined;
  const url = parseUrl(given, page);
  if (!url || !/^(http|ws)s?:$/.test(url.protocol)) throw invalid(`the url ${String(given)} must start with https://, http://, wss:// or ws://`);
  return `${url.protocol.replace("http", "ws")}//${url.host}${url.pathname.replace(/(\/v1\/ws)?\/?$/, "/v1/ws")}${url.search}`;
}

function mainPortUrl(address: string): string {
  const hostPort = /^(?:quic:\/\/|tls:\/\/)?([^/@\s?#]+:\d+)$/.exec(address)?.[1];
  const url = hostPort && parseUrl(`wss://${hostPort}/v1/ws`);
  if (!url) throw invalid(`the server ${address} must be a host and a port, as in localhost:7420; for an HTTP listener, give url`);
  return url.href;
}

function parseUrl(url: string | URL, base?: string): URL | undefined {
  try {
    return new URL(url, base);
  } catch {
    return undefined;
  }
}

function claimsOf(token: string): Record<string, unknown> {
  try {
    const payload = (token.split(".")[1] ?? "").replaceAll("-", "+").replaceAll("_", "/");
    return { ...(JSON.parse(atob(payload)) as object) };
  } catch {
    throw new RamifyError("unauthorized", "the token is malformed: copy the whole line that `ramify invite` printed");
  }
}
