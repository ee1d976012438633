//go:build linux || darwin

package shell

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
)

// These go before the command, on its first line, so that the shell's messages have the right line numbers.
const (
	// tellGuardAt gives the shell's process ID to the guard, through a descriptor.
	tellGuardAt = `echo $$ >&%[1]d; exec %[1]d>&-; `

	// outliveTerm keeps the shell alive at SIGTERM, since one that died would lose the exit code of the program that it waits for.
	// The trap runs when that program has ended.
	//   - If it succeeded, the shell goes on, since that is not yet the success of the whole command.
	//   - If it failed, the shell exits with its code. In "work; echo done" or "work || exit 65", what follows must not
	//     pass judgement on work that was interrupted.
	//   - If anything was started in the background, the shell fails, since "wait" succeeds although its jobs were killed.
	outliveTerm = `trap 'case $?,${!-} in 0,) ;; 0,*) exit 143 ;; *) exit ;; esac' TERM; `

	// outliveTermInFirst does the same for the command's first program alone, from when its arguments have been worked out.
	outliveTermInFirst = `run_first() { ` + outliveTerm + `"$@"; set -- $?; trap - TERM; return "$1"; }; run_first `
)

// commandStart matches what may come before the name of a command.
const commandStart = `(^|[;&|({\n]|\b(if|elif|then|else|while|until|do)\s)\s*`

// mayHideFailure matches a command in which the trap might not see that a program was killed: one with a command
// substitution or a negation, or that reads more commands from elsewhere.
var mayHideFailure = regexp.MustCompile("`" + `|\$\(|` + commandStart + `(!|\.|source|eval)\s`)

// scriptOf is what the shell is given to run a command.
//
// A shell must not outlive SIGTERM during a substitution: in `send "$(convert)"` it would not notice that convert
// was killed, and would send half of the output and succeed. There it dies, which makes the command fail.
func scriptOf(command string, guardDescriptor int) string {
	tellGuard := fmt.Sprintf(tellGuardAt, guardDescriptor)
	switch {
	case !mayHideFailure.MatchString(command):
		return tellGuard + outliveTerm + command
	case startsWithProgram(command):
		return tellGuard + outliveTermInFirst + command
	}
	return tellGuard + command
}

// firstWord matches a plain word that is followed by an argument, and so is no assignment and defines no function.
var firstWord = regexp.MustCompile(`^[\w./-]+ +[^ (]`)

// startsWithProgram reports whether a command starts with a program's name, and not with the shell's own syntax.
func startsWithProgram(command string) bool {
	name, _, _ := strings.Cut(firstWord.FindString(command), " ")
	_, err := exec.LookPath(name)
	// To bash, time is syntax.
	return err == nil && name != "time"
}
