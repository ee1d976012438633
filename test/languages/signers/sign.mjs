// Reads a JSON list of {key, algorithm, claims}, and prints a token for each.
import { json } from "node:stream/consumers";
import { importPKCS8, SignJWT, UnsecuredJWT } from "jose";

for (const { key, algorithm, claims } of await json(process.stdin)) {
  if (algorithm === "none") {
    console.log(new UnsecuredJWT(claims).encode());
    continue;
  }
  const secret = algorithm === "HS256" ? new TextEncoder().encode(key) : await importPKCS8(key, algorithm);
  console.log(await new SignJWT(claims).setProtectedHeader({ alg: algorithm }).sign(secret));
}
