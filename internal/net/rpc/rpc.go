// Package rpc gives types to the Call frame. Ask makes a call, and Typed and its kin make a Method that answers one.
// Most bodies are JSON. A few are records, in the codec of package wire.
package rpc

import (
	"context"
	"encoding/json"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Send carries a call to whoever answers it.
type Send func(context.Context, wire.Call) (json.RawMessage, error)

// Ask makes a call whose request and answer are JSON.
func Ask[Answer any](ctx context.Context, send Send, method string, request any) (answer Answer, err error) {
	body, err := json.Marshal(request)
	if err == nil {
		body, err = send(ctx, wire.Call{Method: method, Body: body})
	}
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer, err
}

// Tell is Ask for a call whose answer is empty.
func Tell(ctx context.Context, send Send, method string, request any) error {
	_, err := Ask[struct{}](ctx, send, method, request)
	return err
}

// Origin is who made a call.
type Origin struct {
	auth.Caller
	// Change is the same in every retry of a call, so that it takes effect once.
	Change wire.ChangeID
}

// Method answers one kind of call.
type Method struct {
	Run func(context.Context, Origin, json.RawMessage) (json.RawMessage, error)
	// Roles may call it. If there are none, only a member node may, and a node's token is not enough.
	Roles []auth.Role
	// Local says that a proxy answers the call itself, and does not pass it up.
	Local bool
}

// Methods is a table of methods by their names on the wire.
type Methods map[string]Method

// For opens the method to the holders of tokens for some roles.
func (m Method) For(roles ...auth.Role) Method {
	m.Roles = roles
	return m
}

// Locally sets Local.
func (m Method) Locally() Method {
	m.Local = true
	return m
}

// Plain makes a method that takes no request.
func Plain[Answer any](run func(context.Context) (Answer, error)) Method {
	return Typed(func(ctx context.Context, _ struct{}) (Answer, error) { return run(ctx) })
}

// Typed makes a method that does not depend on who calls it.
func Typed[Request, Answer any](run func(context.Context, Request) (Answer, error)) Method {
	return TypedFor(func(ctx context.Context, _ Origin, request Request) (Answer, error) { return run(ctx, request) })
}

// TypedFor makes a method whose request and answer are JSON.
func TypedFor[Request, Answer any](run func(context.Context, Origin, Request) (Answer, error)) Method {
	return Method{Run: func(ctx context.Context, origin Origin, body json.RawMessage) (json.RawMessage, error) {
		request, err := ReadRequest[Request](body)
		if err != nil {
			return nil, err
		}
		answer, err := run(ctx, origin, request)
		if err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(answer)
		if len(encoded) > wire.MaxControlFrame-1<<10 {
			return nil, model.Errorf(model.CodeLimit, "the answer has %d bytes; the limit is %d", len(encoded), wire.MaxControlFrame)
		}
		return encoded, err
	}}
}

// Record makes a method that takes no request, and whose answer is a record.
func Record[Answer any](run func() Answer) Method {
	return Method{Run: func(context.Context, Origin, json.RawMessage) (json.RawMessage, error) {
		return wire.RecordBytes(new(run())), nil
	}}
}

// Records makes a method whose request and answer are records.
func Records[Request, Answer any](run func(context.Context, Request) (Answer, error)) Method {
	return Method{Run: func(ctx context.Context, _ Origin, body json.RawMessage) (json.RawMessage, error) {
		request, err := ReadRecord[Request](body)
		if err != nil {
			return nil, err
		}
		answer, err := run(ctx, request)
		if err != nil {
			return nil, err
		}
		return wire.RecordBytes(&answer), nil
	}}
}

// ReadRequest decodes a request that is JSON.
func ReadRequest[Request any](body json.RawMessage) (request Request, err error) {
	err = json.Unmarshal(body, &request)
	return request, unreadable(err)
}

// ReadRecord decodes a request that is a record.
func ReadRecord[Request any](body json.RawMessage) (Request, error) {
	request, err := wire.RecordOfBody[Request](body)
	return request, unreadable(err)
}

func unreadable(err error) error {
	if err == nil {
		return nil
	}
	return model.Errorf(model.CodeInvalid, "the request cannot be read: %v", err)
}
