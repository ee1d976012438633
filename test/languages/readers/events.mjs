// Follows broadcast/numbers with the npm package that the argument names, and prints the data of each message and gap.
// It handles no other event, and leaves reconnecting to the package.
const { EventSource, default: OldEventSource } = await import(process.argv[2]);
const url = `${process.env.RAMIFY_URL}/v1/queues/broadcast/numbers/events`;
const token = { Authorization: `Bearer ${process.env.RAMIFY_TOKEN}` };

const source = EventSource
  ? new EventSource(url, { fetch: (url, init) => fetch(url, { ...init, headers: { ...init.headers, ...token } }) })
  : new OldEventSource(url, { headers: token });
source.addEventListener("message", (event) => console.log(event.data));
source.addEventListener("gap", (event) => console.log(event.data));
source.addEventListener("open", () => console.log(`{"open":true}`));
source.addEventListener("error", (event) => {
  if (source.readyState === source.CLOSED) console.log(JSON.stringify({ gaveUp: event.message }));
});
