package grants

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// redisConn is a connection to a Redis door that has signed in.
type redisConn struct {
	site
	net.Conn
	in *bufio.Reader
}

func (s site) dialRedis(token, addr string) redisConn {
	conn := Must(net.Dial("tcp", addr))(s.T)
	s.T.Cleanup(func() { conn.Close() })
	s.Check(conn.SetDeadline(time.Now().Add(Patience)))
	c := redisConn{s, conn, bufio.NewReader(conn)}
	Must(c.do("AUTH", token))(s.T)
	return c
}

func (c redisConn) do(words ...string) ([]string, error) {
	command := fmt.Sprintf("*%d\r\n", len(words))
	for _, word := range words {
		command += fmt.Sprintf("$%d\r\n%s\r\n", len(word), word)
	}
	Must(io.WriteString(c, command))(c.T)
	return c.reply()
}

// reply reads one, and returns its parts as texts.
func (c redisConn) reply() (parts []string, err error) {
	line := strings.TrimSpace(Must(c.in.ReadString('\n'))(c.T))
	switch {
	case strings.Contains(line, "NOPERM"):
		return nil, fmt.Errorf("%w: %s", client.ErrForbidden, line)
	case line[0] == '-':
		return nil, fmt.Errorf("the reply %s", line)
	case line[0] == '$':
		return []string{strings.TrimSpace(Must(c.in.ReadString('\n'))(c.T))}, nil
	case line[0] != '*':
		return []string{line[1:]}, nil
	}
	for range Must(strconv.Atoi(line[1:]))(c.T) {
		parts = append(parts, Must(c.reply())(c.T)...)
	}
	return parts, nil
}

func (s site) overRedis(token, addr, queue string) entrance {
	return entrance{name: "Redis", queues: []string{queue},
		read: func(_ string, r request) (nextBody, error) {
			c := s.dialRedis(token, addr)
			_, err := c.do("PSUBSCRIBE", r.glob)
			if err == nil && len(r.matches) == len(topics) {
				// No pattern but the empty one matches a message without a topic. A token that lacks such messages is refused.
				_, _ = c.do("SUBSCRIBE", "")
			}
			return func() string {
				push := Must(c.reply())(s.T)
				return push[len(push)-1]
			}, err
		},
		put: func(_, topic, body string) error {
			_, err := s.dialRedis(token, addr).do("PUBLISH", topic, body)
			return err
		},
	}
}
