package main

import (
	"bytes"
	"errors"
	"io"

	"github.com/ramify-mq/ramify/cmd/ramify/lines"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

// source yields the text of each message, and then io.EOF.
type source interface {
	Next() ([]byte, error)
	// Number is that of the line where the last text began, or 0 if the source has no lines.
	Number() int
}

// source chooses how the input is cut into messages. limit is the domain's largest message.
func (p *putFlags) source(input io.Reader, isWhole bool, limit int) source {
	isJSON := p.json || p.fields
	if p.json {
		limit = lines.MaxJSONBytes(limit)
	}
	switch {
	case isWhole:
		return &wholeSource{input: input, limit: limit, isJSON: isJSON}
	case isJSON:
		return lines.NewObjects(input, limit)
	}
	return lines.NewReader(input, limit)
}

// wholeSource is a BODY or a --file, which is one message, byte for byte. JSON that is not just one object is read as standard input would be.
type wholeSource struct {
	input  io.Reader
	limit  int
	isJSON bool
	taken  bool
	// objects takes over if it is set.
	objects *lines.Objects
}

func (w *wholeSource) Number() int {
	if w.objects != nil {
		return w.objects.Number()
	}
	return 0
}

func (w *wholeSource) Next() ([]byte, error) {
	if w.objects != nil {
		return w.objects.Next()
	}
	if w.taken {
		return nil, io.EOF
	}
	w.taken = true
	text, err := io.ReadAll(io.LimitReader(w.input, int64(w.limit)+1))
	fits := len(text) <= w.limit
	switch unmarked := bytes.TrimPrefix(text, []byte("\ufeff")); {
	case err != nil:
		return nil, err
	case w.isJSON && fits && jsonform.IsObject(unmarked):
		return unmarked, nil
	case w.isJSON && len(bytes.TrimSpace(unmarked)) == 0 && fits:
		return nil, errors.New("it is blank, and not JSON")
	case w.isJSON:
		rest := io.Reader(bytes.NewReader(text))
		if !fits {
			rest = io.MultiReader(rest, w.input)
		}
		w.objects = lines.NewObjects(rest, w.limit)
		return w.objects.Next()
	case !fits:
		return nil, lines.ErrTooLong
	}
	return text, nil
}
