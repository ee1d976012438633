package grants

import (
	"fmt"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

// ask sends one frame on a new connection, and reads the first answer.
func (s site) ask(token, subprotocol string, frame wsclient.Frame) (*wsclient.Client, wsclient.Frame, error) {
	c := wsclient.Connect(s.T, s.proxy.HTTP(), subprotocol, token)
	frame["id"] = 1
	c.Send(frame)
	switch answer := c.Next(); {
	case answer.Text("op") != "error":
		return c, answer, nil
	case answer.Text("code") == "forbidden":
		c.Conn.Close()
		return nil, nil, fmt.Errorf("%w: %v", client.ErrForbidden, answer)
	default:
		return nil, nil, fmt.Errorf("the answer %v", answer)
	}
}

func (s site) overWebSocket(token, subprotocol string) entrance {
	return entrance{name: subprotocol, queues: listened,
		read: func(queue string, r request) (nextBody, error) {
			c, first, err := s.ask(token, subprotocol, wsclient.Frame{"op": "listen", "queue": queue, "topic": r.topic, "filter": r.filter})
			messages := first.List("messages")
			return func() string {
				for len(messages) == 0 {
					messages = c.Next().List("messages")
				}
				next := messages[0]
				messages = messages[1:]
				return next.Text("body")
			}, err
		},
		put: func(queue, topic, body string) error {
			_, _, err := s.ask(token, subprotocol, wsclient.Frame{"op": "put", "queue": queue, "messages": []wsclient.Frame{{"topic": topic, "body": body}}})
			return err
		},
		consume: func(dead bool) error {
			_, _, err := s.ask(token, subprotocol, wsclient.Frame{"op": "consume", "queue": jobs, "dead": dead})
			return err
		},
	}
}
