package grants

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// call makes a request of the HTTP door, and returns the body of a good answer.
func (s site) call(token, method, path, body string) (*bufio.Reader, error) {
	ctx, cancel := context.WithCancel(s.Ctx)
	s.T.Cleanup(cancel)
	request := Must(http.NewRequestWithContext(ctx, method, s.proxy.HTTP()+"/v1/queues/"+path, strings.NewReader(body)))(s.T)
	request.Header.Set("Authorization", "Bearer "+token)
	response := Must(http.DefaultClient.Do(request))(s.T)
	s.T.Cleanup(func() { response.Body.Close() })
	if response.StatusCode == http.StatusOK {
		return bufio.NewReader(response.Body), nil
	}
	said, _ := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusForbidden {
		return nil, fmt.Errorf("%w: %s", client.ErrForbidden, said)
	}
	return nil, fmt.Errorf("%s: %s", response.Status, said)
}

// event is a message or a gap of an event stream, or the news that it is live.
type event struct {
	id           string
	Body, Cursor string
	Gap          *struct{}
	Live         *bool
}

func (s site) nextEvent(events *bufio.Reader) (e event) {
	for {
		switch field, value, _ := strings.Cut(strings.TrimSpace(Must(events.ReadString('\n'))(s.T)), ": "); field {
		case "id":
			e.id = value
		case "data":
			s.Check(json.Unmarshal([]byte(value), &e))
			return e
		}
	}
}

func (s site) overHTTP(token string) entrance {
	return entrance{name: "HTTP", queues: listened,
		read: func(queue string, r request) (nextBody, error) {
			events, err := s.call(token, http.MethodGet, queue+"/events?"+url.Values{"topic": {r.topic}, "filter": {r.filter}}.Encode(), "")
			return func() string {
				for {
					if e := s.nextEvent(events); e.Live == nil {
						return e.Body
					}
				}
			}, err
		},
		put: func(queue, topic, body string) error {
			_, err := s.call(token, http.MethodPost, queue+"/put", fmt.Sprintf(`{"messages":[{"topic":%q,"body":%q}]}`, topic, body))
			return err
		},
		consume: func(dead bool) error {
			_, err := s.call(token, http.MethodPost, jobs+"/get", fmt.Sprintf(`{"dead":%v,"wait":"0s"}`, dead))
			return err
		},
	}
}
