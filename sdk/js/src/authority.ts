import { createHash, X509Certificate } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { get } from "node:https";

const MAX_ANSWER = 64 << 10;

/**
 * Fetches a server's CA certificate, and returns it as PEM if it has the fingerprint.
 * Nothing is known of the server yet, so nothing is told to it, and only the one certificate that was checked is returned.
 */
export async function fetchAuthority(socketUrl: string, fingerprint: string, signal: AbortSignal): Promise<string | undefined> {
  const url = `https://${new URL(socketUrl).host}/v1/ca`;
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    get(url, { rejectUnauthorized: false, agent: false, signal }, resolve).on("error", reject);
  });
  let answer = "";
  for await (const chunk of response) {
    answer += String(chunk);
    if (answer.length > MAX_ANSWER) throw new Error(`${url} is too long for a certificate`);
  }
  if (response.statusCode !== 200) throw new Error(`${url} answered with the status ${String(response.statusCode)}`);
  const certificate = new X509Certificate(answer);
  return createHash("sha256").update(certificate.raw).digest("base64url") === fingerprint ? certificate.toString() : undefined;
}
