package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

// newByteBar shows progress on a terminal, and nothing elsewhere. It leaves no trace when it is closed.
func newByteBar(what string, total int64) *progressbar.ProgressBar {
	return progressbar.NewOptions64(max(total, 1), progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(isTerminal(os.Stderr)),
		progressbar.OptionSetDescription(what), progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}
