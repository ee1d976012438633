// The JSON that the scripts read. Package client and messages.go say what each field means.

interface Answers {
  "sign-in": { session: string };
  "sign-out": {};
  status: Status;
  domains: Domain[];
  queues: { queues: Queue[]; matches: number };
  queue: Queue;
  tree: Hop;
  why: Why;
  messages: { messages: Message[]; next: number };
  entries: { entries: Message[]; matches: number; partial: boolean };
  redrive: { affected?: number };
  retry: { affected?: number };
  purge: { affected?: number };
}

interface Status {
  healthy: boolean;
  nodes: { name: string; addr: string; up: boolean; draining: boolean; primaries: number; copies: number }[];
  topology: Partition;
  partitions: Partition[];
  proxies: ProxyStatus[] | null;
  warnings: Warning[];
}

interface ProxyStatus {
  name: string;
  host?: string;
  addr?: string;
  up: boolean;
  parents: string[] | null;
  connections: number;
  version: string;
  last_seen?: string;
}

interface Warning {
  kind: string;
  detail: string;
  remedy: string;
  count: number;
  queue?: string;
}

interface Partition {
  id: number;
  primary: string;
  healthy: boolean;
  copies: { node: string; voting: boolean; caught_up: boolean; behind: number }[];
}

interface Domain {
  name: string;
  mode: string;
  queues: number;
}

interface Queue {
  id: number;
  name: string;
  mode: string;
  partition: number;
  primary: string;
  messages: number;
  entries?: number;
  unsettled: number;
  scheduled: number;
  dead: number;
  age_ns: number;
  put_rate: number;
  bytes: number;
  next_offset: number;
  consumers: number;
  apps: App[];
}

interface App {
  id: number;
  name: string;
  filter?: string;
  ready: number;
  held: number;
  delayed: number;
  scheduled: number;
  dead: number;
  lag: number;
  consumers: number;
  expired: number;
}

interface Hop {
  name: string;
  role: string;
  link?: Link;
  groups?: Group[];
  children?: Hop[];
  error?: string;
  cache?: { bytes: number; hits: number; misses: number };
  delays?: Delay[];
}

interface Delay {
  name: string;
  server?: boolean;
  unapplied: number;
  lost?: boolean;
  ago_ns?: number;
}

interface Link {
  transport: string;
  deliveries_per_s: number;
  bytes_per_s: number;
  deliveries: number;
  bodies: number;
  bytes: number;
  dropped: number;
}

interface Group {
  app?: string;
  topic?: string;
  filter?: string;
  priority: number;
  dead?: boolean;
  consumers: number;
  held: number;
  behind?: number;
  coherent?: boolean;
}

interface Why {
  causes: Cause[] | null;
  apps: AppWhy[] | null;
}

interface AppWhy {
  name: string;
  lag: number;
  oldest?: { offset: number; age_ns: number; attempt: number; holder?: { client: string; via: string } };
  causes: Cause[] | null;
}

interface Cause {
  cause: string;
  messages: number;
  detail: string;
  remedy: string;
}

interface Message {
  offset: number;
  time: string;
  not_before?: string;
  topic: string;
  key: string;
  id: string;
  urgent: boolean;
  delete: boolean;
  attempts: number;
  reason: string;
  props: { name: string; type: string; value: Preview }[];
  body: Preview;
}

interface Preview {
  text: string;
  binary: boolean;
  size: number;
  cut: boolean;
}
