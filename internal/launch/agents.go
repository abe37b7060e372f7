package launch

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// agent is a program whose settings are known.
type agent struct {
	// name is its command, and packages are its names on npm.
	name     string
	packages []string
	prepare  func(*Plan) (pointer, error)
}

var (
	agents = []agent{
		{"claude", []string{"@anthropic-ai/claude-code"}, prepareClaude},
		{"codex", []string{"@openai/codex"}, prepareCodex},
		{"opencode", []string{"opencode-ai"}, prepareOpencode},
		{"pi", []string{"@earendil-works/pi-coding-agent", "@mariozechner/pi-coding-agent"}, preparePi},
		{"qwen", []string{"@qwen-code/qwen-code"}, prepareQwen},
	}
	otherProgram = agent{name: "other", prepare: prepareOther}
)

// runners are the words that can come before the name of the program that they run.
var runners = []string{"npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "node", "exec", "dlx", "x"}

// runnerOptions are those of the runners' options that take the next word as their value.
var runnerOptions = []string{"-p", "--package", "--prefix", "--registry", "--cache", "-r", "--require", "--import"}

// Names lists what [Command.Agent] can be.
func Names() (names []string) {
	for _, a := range agents {
		names = append(names, a.name)
	}
	return append(names, otherProgram.name)
}

// identify returns the agent that args run, or else the one that is named, and the index
// of the first argument that is the agent's own.
func identify(args []string, named string) (_ agent, own int, _ error) {
	at := programIndex(args)
	for _, a := range agents {
		if i := slices.IndexFunc(args, a.isCalled); a.name == named && i >= 0 { // as in: nice -n 5 codex
			at = i
		}
	}
	own = at + 1
	if at > 0 && own < len(args) && args[own] == "--" { // npm's, which the agent does not get
		own++
	}
	for _, a := range agents {
		if a.name == named || named == "" && a.isCalled(args[at]) {
			return a, own, nil
		}
	}
	if named != "" && named != otherProgram.name {
		return agent{}, 0, fmt.Errorf("there is no agent %q: choose one of %s", named, strings.Join(Names(), ", "))
	}
	return otherProgram, own, nil
}

// programIndex passes over the runners and their options.
func programIndex(args []string) int {
	for i := 0; i < len(args); i++ {
		switch {
		case slices.Contains(runnerOptions, args[i]):
			i++
		case !strings.HasPrefix(args[i], "-") && !slices.Contains(runners, programName(args[i])):
			return i
		}
	}
	return 0
}

// label is what an error calls the agent.
func (a agent) label(args []string) string {
	if a.name == otherProgram.name {
		return args[0]
	}
	return a.name
}

// isCalled takes a command, a path, a package with or without its version, or a file in the package.
func (a agent) isCalled(word string) bool {
	word = strings.ReplaceAll(word, `\`, "/")
	return programName(word) == a.name || slices.ContainsFunc(a.packages, func(name string) bool {
		return word == name || strings.HasPrefix(word, name+"@") || strings.Contains(word, "node_modules/"+name+"/")
	})
}

// programName leaves out the folder, the version, and the extension that Windows adds.
func programName(word string) string {
	name, _, _ := strings.Cut(strings.ToLower(path.Base(strings.ReplaceAll(word, `\`, "/"))), "@")
	for _, extension := range []string{".exe", ".cmd", ".bat"} {
		name = strings.TrimSuffix(name, extension)
	}
	return name
}
