//go:build !unix

package main

import (
	"os"
	"os/exec"
	"syscall"
)

func shellCommand(text string) *exec.Cmd { return exec.Command("sh", "-c", text) }

func signalGroup(leader *os.Process, _ syscall.Signal) { _ = leader.Kill() }

func wasTerminated(*os.ProcessState) bool { return false }

func hasNoReader(*os.File) bool { return false }
