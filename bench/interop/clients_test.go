package interop

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/ramify-mq/ramify/client"
)

func (s site) url() string              { return s.urlOf(s.redis) }
func (s site) urlOf(door string) string { return "redis://default:" + s.token + "@" + door + "/1" }

func (s site) redisCLI(t *testing.T) {
	need(t, "redis-cli")
	for _, protocol := range []string{"-2", "-3"} {
		cli := func(args ...string) *exec.Cmd {
			return exec.CommandContext(patient(t), "redis-cli", append([]string{protocol, "--no-auth-warning", "-u", s.url()}, args...)...)
		}
		name := "cli" + protocol
		listener := cli("subscribe", name)
		printed := bufio.NewScanner(must(listener.StdoutPipe())(t))
		// It would end with its input.
		must(listener.StdinPipe())(t)
		if err := listener.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Wait() })
		expect := func(lines ...string) {
			for _, want := range lines {
				printed.Scan()
				if printed.Text() != want {
					t.Fatalf("redis-cli %s printed %q, want %q", protocol, printed.Text(), want)
				}
			}
		}
		expect("subscribe", name, "1")
		if got := must(cli("publish", name, "hello").CombinedOutput())(t); string(got) != "1\n" {
			t.Fatalf("publishing printed %q", got)
		}
		expect("message", name, "hello")
	}
}

// script runs a program that checks its own results, and ends by printing "passed".
func (s site) script(t *testing.T, program string, args ...string) {
	cmd := exec.CommandContext(patient(t), program, args...)
	cmd.Env = append(os.Environ(), "REDIS_URL="+s.url(), "FAR_REDIS_URL="+s.urlOf(s.farRedis))
	if output, err := cmd.CombinedOutput(); err != nil || string(output) != "passed\n" {
		t.Fatalf("%v: %s", err, output)
	}
}

func (s site) redisPy(t *testing.T) {
	s.python(t, "clients/redis_py_test.py", "redis", "python3-redis")
}

func (s site) pythonFrameworks(t *testing.T) {
	s.python(t, "clients/python_frameworks_test.py", "aiohttp, channels_redis, socketio", "python3-aiohttp, python3-channels-redis and python3-socketio")
}

func (s site) python(t *testing.T, script, modules, packages string) {
	// Debian's packages are for its own Python, which need not be the first on PATH.
	for _, python := range []string{"python3", "/usr/bin/python3"} {
		if exec.Command(python, "-c", "import "+modules).Run() == nil {
			s.script(t, python, script)
			return
		}
	}
	missing(t, "install "+packages)
}

func (s site) node(t *testing.T) {
	needNodeModules(t)
	s.script(t, "node", "clients/node.test.mjs")
}

func (s site) goRedis(t *testing.T) {
	for _, protocol := range []int{2, 3} {
		ctx, name := patient(t), fmt.Sprint("go", protocol)
		c := redis.NewClient(&redis.Options{Addr: s.redis, Password: s.token, DB: 2, ClientName: "test", Protocol: protocol, ReadTimeout: patience})
		defer c.Close()
		subscription := c.PSubscribe(ctx, name+".*")
		defer subscription.Close()
		must(subscription.Receive(ctx))(t)
		pipeline := c.Pipeline()
		for i := range 1000 {
			pipeline.Publish(ctx, fmt.Sprint(name, ".", i%7), i)
		}
		for i, published := range must(pipeline.Exec(ctx))(t) {
			count, m := published.(*redis.IntCmd).Val(), must(subscription.ReceiveTimeout(ctx, patience))(t).(*redis.Message)
			if count != 1 || m.Channel != fmt.Sprint(name, ".", i%7) || m.Payload != fmt.Sprint(i) {
				t.Fatalf("RESP%d: message %d reached %d, and came as %v", protocol, i, count, m)
			}
		}
		if err := c.Get(ctx, "key").Err(); err == nil || !strings.Contains(err.Error(), "only Redis's publish and subscribe") {
			t.Fatalf("GET gave %v", err)
		}
	}
}

func (s site) sameBytes(t *testing.T) {
	const queue, topic = "broadcast/redis", "doors.all"
	ctx := patient(t)
	request := func(method, route, body string) io.Reader {
		r := must(http.NewRequestWithContext(ctx, method, "http://"+s.http+"/v1/queues/"+queue+"/"+route, strings.NewReader(body)))(t)
		r.Header.Set("Authorization", "Bearer "+s.token)
		response := must(http.DefaultClient.Do(r))(t)
		t.Cleanup(func() { response.Body.Close() })
		if response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s", route, response.Status)
		}
		return response.Body
	}
	native := must(s.Dial(ctx))(t)
	defer native.Close()
	viaRedis := redis.NewClient(&redis.Options{Addr: s.redis, Password: s.token, ReadTimeout: patience})
	defer viaRedis.Close()

	subscriber := must(native.Listen(ctx, queue, client.ListenOptions{Topic: topic}))(t)
	subscription := viaRedis.Subscribe(ctx, topic)
	defer subscription.Close()
	must(subscription.Receive(ctx))(t)
	events := bufio.NewScanner(request(http.MethodGet, "events?topic="+topic, ""))
	hear := map[string]func() (topic, body string){
		"Go": func() (string, string) {
			for m, err := range subscriber.Messages(ctx) {
				return must(m, err)(t).Topic, string(m.Body)
			}
			return "", ""
		},
		"Redis": func() (string, string) {
			m := must(subscription.ReceiveTimeout(ctx, patience))(t).(*redis.Message)
			return m.Channel, m.Payload
		},
		"HTTP": func() (string, string) {
			var m struct {
				Topic string
				Body  []byte `json:"body_base64"`
			}
			for events.Scan() {
				// The stream begins with the news that it is live.
				if data, ok := strings.CutPrefix(events.Text(), "data: "); ok && data != `{"live":true}` {
					must(0, json.Unmarshal([]byte(data), &m))(t)
					break
				}
			}
			return m.Topic, string(m.Body)
		},
	}
	producer := must(native.Producer(ctx, queue, client.ProducerOptions{Compress: true}))(t)
	for from, put := range map[string]func(body []byte){
		"Go":    func(body []byte) { must(producer.Put(ctx, client.Message{Topic: topic, Body: body}))(t) },
		"Redis": func(body []byte) { must(viaRedis.Publish(ctx, topic, body).Result())(t) },
		"HTTP": func(body []byte) {
			request(http.MethodPost, "put", fmt.Sprintf(`{"messages":[{"topic":%q,"body_base64":%q}]}`, topic, base64.StdEncoding.EncodeToString(body)))
		},
	} {
		body := []byte(from)
		for i := range 4096 {
			body = append(body, byte(i))
		}
		put(body)
		for to, next := range hear {
			if gotTopic, got := next(); gotTopic != topic || got != string(body) {
				t.Errorf("from %s to %s came %.40q on %q", from, to, got, gotTopic)
			}
		}
	}
}
