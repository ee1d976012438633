package interop

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/ports"
)

var seeds = flag.Int("seeds", 10, "the number of random sequences to compare with Redis")

// fence is a channel that every listener hears last.
const fence = "\x01fence"

var (
	channels = []string{"", "a", "b", "ab", "a.b", "a.*", "#", "a\r\nb", "\xff\x00", `a"b`, `a\b`, "[a]", "a b", "-", "]"}
	patterns = []string{"", "*", "a*", "?", "??", "*b", "a.*", "[ab]", "[^a]", "[b-a]*", `a\*`, `a.\*`, `a\\b`, `\[a]`, "a?b", "\xff*", `*"*`, "[", "[a", "[]", `a\`, "#", "**b", "[a-]"}
)

// wire is a bare connection. Its messages are kept apart from its replies, since Redis gives the two no order.
type wire struct {
	net.Conn
	t                 *testing.T
	in                *bufio.Reader
	replies, messages []string
	isRedis           bool
}

// value reads one value, and returns its type's line, and its text or the texts of its parts.
func (w *wire) value() (head string, parts []string) {
	head = strings.TrimSuffix(must(w.in.ReadString('\n'))(w.t), "\r\n")
	n, _ := strconv.Atoi(head[1:])
	switch head[0] {
	case '$':
		if n >= 0 {
			text := make([]byte, n+2)
			must(io.ReadFull(w.in, text))(w.t)
			parts = []string{string(text[:n])}
		}
	case '%':
		n *= 2
		fallthrough
	case '*', '>':
		for len(parts) < n {
			inner, texts := w.value()
			// Before 7.2, Redis puts a connection's own messages in the middle of the reply to its EXEC.
			if inner[0] == '>' && w.isRedis {
				w.noteMessage(inner, texts)
				continue
			}
			if texts != nil {
				inner = strings.Join(texts, " ")
			}
			parts = append(parts, inner)
		}
	}
	return head, parts
}

func (w *wire) noteMessage(head string, parts []string) {
	w.messages = append(w.messages, fmt.Sprintf("%s %s %q", parts[len(parts)-1][:5], head, parts))
}

func (w *wire) send(commands ...[]string) {
	var text strings.Builder
	for _, command := range commands {
		fmt.Fprintf(&text, "*%d\r\n", len(command))
		for _, word := range command {
			fmt.Fprintf(&text, "$%d\r\n%s\r\n", len(word), word)
		}
	}
	must(io.WriteString(w, text.String()))(w.t)
}

// until records what comes before the first value that has the mark. What Redis leaves in no order is sorted.
func (w *wire) until(mark, command string) {
	var names []string
	for {
		head, parts := w.value()
		switch {
		case slices.Contains(parts, mark):
			slices.Sort(names)
			w.replies = append(w.replies, names...)
			return
		case len(parts) > 2 && strings.HasSuffix(parts[0], "message"):
			w.noteMessage(head, parts)
			continue
		case len(parts) == 3 && strings.HasSuffix(command, "UNSUBSCRIBE"):
			names, parts[1] = append(names, parts[1]), ""
		case strings.HasPrefix(command, "PUBSUB") && strings.Contains(command, "CHANNELS"):
			slices.Sort(parts)
		case len(parts) == 14 && parts[0] == "server":
			parts[3], parts[7], parts[13] = "", "", ""
		}
		w.replies = append(w.replies, fmt.Sprintf("%q: %s %q", command, head, parts))
	}
}

func (w *wire) run(commands ...[]string) {
	w.send(append(commands, []string{"PING", "done"})...)
	w.until("done", strings.Join(commands[0], " "))
}

func randomCommands(r *rand.Rand, step int, token string) [][]string {
	some := func(from []string, most int, command ...string) [][]string {
		for range r.IntN(most + 1) {
			command = append(command, from[r.IntN(len(from))])
		}
		return [][]string{command}
	}
	switch r.IntN(24) {
	case 0, 1:
		return some(channels, 4, "SUBSCRIBE")
	case 2, 3:
		return some(patterns, 4, "pSubscribe")
	case 4:
		return some(channels, 2, "UNSUBSCRIBE")
	case 5:
		return some(patterns, 2, "PUNSUBSCRIBE")
	case 6:
		return some(patterns, 1, "PUBSUB", "CHANNELS")
	case 7:
		return append(some(channels, 3, "PUBSUB", "NUMSUB"), []string{"pubsub", "numpat"})
	case 8:
		return slices.Concat(some(channels, 2, "PING"), some(channels, 2, "ECHO"), some([]string{"0", "15", "16", "x"}, 1, "SELECT"), some(nil, 0, "PUBLISH", "a"))
	case 9:
		return slices.Concat(some([]string{"name", "a b", ""}, 1, "CLIENT", "SETNAME"), some(nil, 0, "CLIENT", "GETNAME"), some([]string{"2", "3", "4"}, 1, "HELLO"))
	case 10:
		return [][]string{{"RESET"}, {"PUBLISH", "a", "early"}, {"HELLO", strconv.Itoa(2 + r.IntN(2)), "AUTH", "default", token}}
	case 11, 12:
		return some(channels, 4, "SSUBSCRIBE")
	case 13:
		return some(channels, 2, "SUNSUBSCRIBE")
	case 14:
		return some(patterns, 1, "PUBSUB", "SHARDCHANNELS")
	case 15:
		return some(channels, 3, "PUBSUB", "SHARDNUMSUB")
	case 16, 17, 18:
		return randomTransaction(r, step)
	}
	return randomPublishes(r, step)
}

func randomPublishes(r *rand.Rand, step int) [][]string {
	var publishes [][]string
	for i := range 1 + r.IntN(8) {
		publishes = append(publishes, []string{[]string{"PUBLISH", "SPUBLISH"}[r.IntN(2)], channels[r.IntN(len(channels))], fmt.Sprintf("%04d%d\r\n\x00\xfe", step, i)})
	}
	return publishes
}

// randomTransaction may have commands that are refused, that fail when they run, or that end it early. It is never left open.
func randomTransaction(r *rand.Rand, step int) [][]string {
	others := [][]string{{"PING"}, {"ECHO", "a"}, {"SELECT", "16"}, {"PUBSUB", "NUMSUB", "a", "b"}, {"PUBSUB", "SHARDNUMSUB", "a"}, {"PUBSUB", "NUMPAT"},
		{"PUBSUB", "CHANNELS", "a"}, {"MULTI"}, {"PUBLISH", "a"}, {"EXEC"}, {"EXEC", "now"}, {"DISCARD"}, {"DISCARD", "now"}}
	commands := randomPublishes(r, step)
	for range r.IntN(3) {
		commands = slices.Insert(commands, r.IntN(len(commands)+1), others[r.IntN(len(others))])
	}
	last := []string{"EXEC", "EXEC", "EXEC", "DISCARD"}[r.IntN(4)]
	return slices.Concat([][]string{{"MULTI"}}, commands, [][]string{{last}})
}

// play returns, for each connection, its replies and then its messages. The connections are spread over the addresses.
func play(t *testing.T, addrs []string, token string, seed int, isRedis bool) (transcript []string) {
	r, wires := rand.New(rand.NewPCG(uint64(seed), 0)), make([]*wire, 5)
	for i := range wires {
		conn := must(net.Dial("tcp", addrs[i/2%len(addrs)]))(t)
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(patience))
		wires[i] = &wire{Conn: conn, t: t, in: bufio.NewReader(conn), isRedis: isRedis}
		wires[i].run([]string{"PING"}, []string{"AUTH", token}, []string{"HELLO", strconv.Itoa(2 + i%2)})
	}
	last, wires := wires[0], wires[1:]
	for step := range 300 {
		wires[r.IntN(len(wires))].run(randomCommands(r, step, token)...)
	}
	for _, w := range wires {
		w.run([]string{"SUBSCRIBE", fence})
	}
	last.run([]string{"PUBLISH", fence, "the end"})
	for _, w := range wires {
		w.until("the end", "")
		w.send([]string{"RESET"})
		for head := ""; head != "+RESET"; {
			head, _ = w.value()
		}
		// The patterns that match one message are in no order. A message's own number leads its line.
		for rest := w.messages; len(rest) > 0; {
			same := 1
			for same < len(rest) && rest[same][:8] == rest[0][:8] {
				same++
			}
			slices.Sort(rest[:same])
			rest = rest[same:]
		}
		transcript = slices.Concat(transcript, w.replies, w.messages)
	}
	return append(transcript, last.replies...)
}

func (s site) answersAsRedis(t *testing.T) {
	need(t, "redis-server")
	addr := ports.For(t)
	host, port, _ := net.SplitHostPort(addr)
	redis := must(launch.StartProgram("redis", t.TempDir(), nil, "redis-server", "--bind", host, "--port", port, "--save", "", "--requirepass", s.token))(t)
	t.Cleanup(redis.Kill)
	for ctx := patient(t); ; time.Sleep(20 * time.Millisecond) {
		if probe, err := net.Dial("tcp", addr); err == nil {
			probe.Close()
			break
		} else if ctx.Err() != nil || !redis.Running() {
			t.Fatalf("redis-server did not start: %s", redis.LogTail())
		}
	}
	for seed := range *seeds {
		doors := []string{s.redis, s.farRedis}[:1+seed%2]
		want, got := play(t, []string{addr}, s.token, seed, true), play(t, doors, s.token, seed, false)
		for i := range min(len(got), len(want)) {
			if got[i] != want[i] {
				t.Fatalf("seed %d, line %d:\nRamify %s\nRedis  %s", seed, i, got[i], want[i])
			}
		}
		if len(got) != len(want) {
			t.Fatalf("seed %d: Ramify sent %d values, and Redis %d", seed, len(got), len(want))
		}
		t.Logf("seed %d: %d values are the same", seed, len(got))
	}
}
