// The bodies of the entries, as league.go writes them.

/** `public.team`, by name. */
export interface Team { name: string; hue: number; played: number; points: number }

export interface Side { name: string; hue: number; goals: number[]; fans: number }

/** `public.match`, by pitch. */
export interface Match { number: number; minute: number; sides: [Side, Side]; ball: [number, number]; worth: number }

/** `user.N.pick`, by the number of the match. */
export interface Pick { match: number; team: string; hue: number; worth: number; result: "open" | "won" | "lost" }

/** All that one user sees. Each map is by the entry's key. */
export interface Board {
  matches: Map<string, Match>;
  teams: Map<string, Team>;
  picks: Map<string, Pick>;
  points: number;
}
