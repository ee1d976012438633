/**
 * What a failure means for the call.
 *
 * - `refused`: it certainly had no effect.
 * - `unreachable`: no server took it in time. A put was not stored.
 * - `unknown`: it may or may not have taken effect.
 */
export type ErrorKind = "refused" | "unreachable" | "unknown";

/** The cause of a failure. A later server may add codes. */
export type ErrorCode =
  | "invalid" | "bad_filter" | "too_large" | "unauthorized" | "forbidden" | "not_found" | "conflict" | "wrong_mode" | "kicked" | "version"
  | "queue_full" | "limit" | "not_held" | "no_subscribers" | "closed" | "unavailable" | "outcome_unknown" | (string & {});

/** Every failure of the library. Test its `code` or its `kind`: the message is for people. */
export class RamifyError extends Error {
  override readonly name = "RamifyError";
  readonly code: ErrorCode;
  readonly kind: ErrorKind;

  constructor(code: ErrorCode, message: string, options: { cause?: unknown; kind?: ErrorKind } = {}) {
    super(message, options);
    this.code = code;
    this.kind = options.kind ?? (code === "unavailable" ? "unreachable" : code === "outcome_unknown" ? "unknown" : "refused");
  }
}

export const invalid = (message: string) => new RamifyError("invalid", message);
export const unreachable = (message: string, cause?: unknown) => new RamifyError("unavailable", message, { cause });
export const unknown = (message: string, cause?: unknown) => new RamifyError("outcome_unknown", message, { cause });

/** Returns the words of anything that was thrown. */
export function describe(thrown: unknown): string {
  // Node reports the failure of all a host's addresses as an error without a message.
  if (thrown instanceof AggregateError && !thrown.message) return thrown.errors.map(describe).join("; ");
  return thrown instanceof Error ? thrown.message : String(thrown);
}

/** Refuses any of the named options that is given and is not a whole number. */
export function checkIntegers(options: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(options)) {
    if (value !== undefined && !Number.isSafeInteger(value)) throw invalid(`${name} must be a whole number`);
  }
}
