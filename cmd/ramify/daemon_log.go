package main

import (
	"errors"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// logLevel is the value of --log-level. The zero value is info.
type logLevel zapcore.Level

func (l *logLevel) Type() string   { return "level" }
func (l *logLevel) String() string { return zapcore.Level(*l).String() }

func (l *logLevel) Set(text string) error {
	level, err := zapcore.ParseLevel(text)
	if err != nil || level > zapcore.ErrorLevel {
		return errors.New("give debug, info, warn or error")
	}
	*l = logLevel(level)
	return nil
}

// newLogger writes text for a person at a terminal, and otherwise JSON. Of the lines with one message it keeps the
// first 100 in a second and then one in 100, so that a crowd of failing clients cannot fill a disk.
func newLogger(out zapcore.WriteSyncer, terminal bool, level logLevel) *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime, format.EncodeDuration = zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(format)
	if terminal {
		format.EncodeTime, format.EncodeLevel = zapcore.TimeEncoderOfLayout(time.TimeOnly), zapcore.CapitalLevelEncoder
		format.ConsoleSeparator = " "
		encoder = zapcore.NewConsoleEncoder(format)
	}
	return zap.New(zapcore.NewSamplerWithOptions(zapcore.NewCore(encoder, zapcore.Lock(out), zapcore.Level(level)), time.Second, 100, 100))
}
