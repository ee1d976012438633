package peer

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/centrifugal/protocol"

	"github.com/ramify-mq/ramify/bench/edge"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

const (
	centrifugoVersion = "6.9.1"
	centrifugoChannel = "links"
)

// Centrifugo is one server with its engine in memory. Its subscribers speak Protobuf over WebSocket.
var Centrifugo = &Peer{Name: "Centrifugo", start: startCentrifugo,
	Find: goInstall("centrifugo", "centrifugo-v"+centrifugoVersion, "github.com/centrifugal/centrifugo/v6@v"+centrifugoVersion)}

// centrifugoServer is also the producer, by way of its HTTP API.
type centrifugoServer struct {
	addr, apiKey string
	issuer       edge.Issuer
}

func startCentrifugo(ctx context.Context, program string, r *Running) (attach, error) {
	port := r.reservePort()
	c := centrifugoServer{addr: address(port), apiKey: rand.Text(), issuer: edge.NewIssuer()}
	r.Version = "Centrifugo " + centrifugoVersion
	r.run("centrifugo", []string{
		"CENTRIFUGO_HTTP_SERVER_ADDRESS=" + loopback,
		"CENTRIFUGO_HTTP_SERVER_PORT=" + strconv.Itoa(port),
		"CENTRIFUGO_USAGE_STATS_DISABLED=true",
		"CENTRIFUGO_HTTP_API_KEY=" + c.apiKey,
		"CENTRIFUGO_CLIENT_TOKEN_ECDSA_PUBLIC_KEY=" + c.issuer.PublicKey(),
		// These two save it memory for each connection.
		"CENTRIFUGO_WEBSOCKET_USE_WRITE_BUFFER_POOL=true",
		"CENTRIFUGO_WEBSOCKET_READ_BUFFER_SIZE=512",
	}, program)
	return c.attach, r.await(ctx, func(ctx context.Context) error { return c.Put(ctx, 0, []byte("{}")) })
}

func (c centrifugoServer) attach(ctx context.Context, _ Load, s *session) error {
	s.producer = c
	return s.connectEach(ctx, c.open)
}

// open names the channel in the user's token, which subscribes it with no second token and no second command.
func (c centrifugoServer) open(ctx context.Context, hangUp func(), user int) (load.Consumer, error) {
	token, err := c.issuer.Sign(user, "channels", []string{centrifugoChannel})
	if err != nil {
		return nil, err
	}
	socket, err := edge.Endpoint{URL: "ws://" + c.addr + "/connection/websocket"}.Dial(ctx, "centrifuge-protobuf")
	if err != nil {
		return nil, err
	}
	if err := sendCommand(socket, &protocol.Command{Id: 1, Connect: &protocol.ConnectRequest{Token: token}}); err != nil {
		return nil, err
	}
	if err := takeReplies(socket, nil); err != nil {
		return nil, err
	}
	socket.Greeted()
	return edge.Follow(hangUp, func(tally func() *load.Tally) (err error) {
		for err == nil {
			err = takeReplies(socket, tally)
		}
		return err
	}), nil
}

func sendCommand(socket *edge.Socket, command *protocol.Command) error {
	payload, err := protocol.NewProtobufCommandEncoder().Encode(command)
	if err != nil {
		return err
	}
	return socket.Send(payload)
}

// takeReplies reads one frame. A reply with neither an ID nor a push is a ping.
func takeReplies(socket *edge.Socket, tally func() *load.Tally) error {
	payload, err := socket.Receive()
	for replies := protocol.NewProtobufReplyDecoder(payload); err == nil; {
		var reply *protocol.Reply
		switch reply, err = replies.Decode(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case reply.Error != nil:
			err = fmt.Errorf("a command was refused by Centrifugo: %s", reply.Error.Message)
		case reply.Push.GetPub() != nil:
			tally().Delivered(reply.Push.Pub.Data)
		case reply.Id == 0 && reply.Push == nil:
			err = sendCommand(socket, &protocol.Command{})
		}
	}
	return err
}

// Put waits for its answer, so it suits only a slow run.
func (c centrifugoServer) Put(ctx context.Context, _ uint64, body []byte) error {
	request, _ := json.Marshal(map[string]any{"channel": centrifugoChannel, "b64data": body})
	answer, err := call(ctx, http.MethodPost, "http://"+c.addr+"/api/publish", "apikey "+c.apiKey, bytes.NewReader(request))
	if err != nil {
		return err
	}
	defer answer.Close()
	text, err := io.ReadAll(answer)
	if bytes.Contains(text, []byte(`"error"`)) {
		return fmt.Errorf("a message was refused by Centrifugo: %s", text)
	}
	return err
}

func (centrifugoServer) Flush(context.Context) error { return nil }
