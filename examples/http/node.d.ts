// What the scripts use of Node, beyond what browsers have too.
declare const process: { argv: string[]; env: Record<string, string | undefined>; exit(status: number): never };
