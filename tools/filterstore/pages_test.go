package main

// These tests follow the tutorial and the recipes as a reader would. They run each `sh` block with
// bash and each `go` block as a program. The `text` block that follows is what it must print to
// standard output, and without one it must print nothing.
//
// Three things differ from the page:
//   - The tests have no RedisBloom module, so fakeRedisBloom stands in for it. It replays a dump
//     that a real RedisBloom made, and the recipe asks for keys whose real answers are recorded with it.
//   - The servers listen on free loopback ports, which replace the addresses on the page.
//   - Any time that is printed matches any time that is shown.

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/filterstore/filterstore/internal/adoption/dumptest"
)

const (
	pageRedisBloom = "redis://cache:6379"
	pageServerPort = "6380"
)

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ`)

func TestTutorial(t *testing.T) {
	t.Parallel()
	follow(t, readPage(t, "tutorial.md"))
}

func TestRecipes(t *testing.T) {
	t.Parallel()
	recipes := strings.Split(readPage(t, "recipes.md"), "\n## ")[1:]
	if len(recipes) == 0 {
		t.Fatal("the page has no recipes")
	}
	for _, recipe := range recipes {
		title, text, _ := strings.Cut(recipe, "\n")
		t.Run(title, func(t *testing.T) { follow(t, text) })
	}
}

func readPage(t *testing.T, name string) string {
	page, err := os.ReadFile(filepath.Join("..", "..", "docs", name))
	noError(t, err)
	return strings.ReplaceAll(string(page), "\r\n", "\n")
}

// A block is a fenced block of Markdown.
type block struct{ language, text string }

func fencedBlocks(markdown string) (blocks []block) {
	parts := strings.Split(markdown, "```")
	for i := 1; i < len(parts); i += 2 {
		language, text, _ := strings.Cut(parts[i], "\n")
		blocks = append(blocks, block{language, text})
	}
	return blocks
}

// follow runs the blocks of markdown in order, in one new directory.
func follow(t *testing.T, markdown string) {
	if runtime.GOOS == "windows" {
		t.Skip("the pages are written for a Unix shell")
	}
	needProgram(t, "bash")
	if strings.Contains(markdown, "redis-cli") {
		needProgram(t, "redis-cli")
	}
	blocks := fencedBlocks(markdown)
	if !slices.ContainsFunc(blocks, func(b block) bool { return b.language == "text" }) {
		t.Fatal("no output is shown")
	}
	r := pageReader{t: t, dir: t.TempDir()}
	for len(blocks) > 0 {
		code, shown := blocks[0], ""
		blocks = blocks[1:]
		if len(blocks) > 0 && blocks[0].language == "text" {
			shown, blocks = blocks[0].text, blocks[1:]
		}
		printed := r.run(code)
		if timestamp.ReplaceAllString(printed, "TIME") != timestamp.ReplaceAllString(shown, "TIME") {
			t.Errorf("this block:\n%s\nprints:\n%s\nbut the page shows:\n%s", code.text, printed, shown)
		}
	}
}

func needProgram(t *testing.T, name string) {
	_, err := exec.LookPath(name)
	if err == nil {
		return
	}
	if os.Getenv("FILTERSTORE_REQUIRE_RECIPES") == "1" {
		t.Fatal(err)
	}
	t.Skip(err)
}

// A pageReader runs blocks in its directory.
type pageReader struct {
	t          *testing.T
	dir        string
	serverPort string // empty until a block has started the server
}

// run returns the block's standard output.
func (r *pageReader) run(code block) string {
	switch {
	case code.language == "go":
		return r.runGo(code.text)
	case code.language != "sh":
		r.t.Fatalf("cannot run a block marked %q:\n%s", code.language, code.text)
	case code.text == "filterstore serve store\n": // the reader leaves this running in another terminal
		_, client := serve(r.t, filepath.Join(r.dir, "store"), "")
		_, r.serverPort, _ = net.SplitHostPort(client.Options().Addr)
	default:
		return r.output(r.dir, "bash", "-euo", "pipefail", "-c", r.withOwnServers(code.text))
	}
	return ""
}

// runGo builds the program within this module, so that it needs no download.
func (r *pageReader) runGo(source string) string {
	program := filepath.Join(r.dir, "program")
	noError(r.t, os.WriteFile(program+".go", []byte(source), 0o600))
	r.output(".", "go", "build", "-o", program, program+".go")
	return r.output(r.dir, program)
}

// withOwnServers points a script at this test's servers.
func (r *pageReader) withOwnServers(script string) string {
	if strings.Contains(script, pageServerPort) {
		if r.serverPort == "" {
			r.t.Fatalf("no server was started for:\n%s", script)
		}
		script = strings.ReplaceAll(script, pageServerPort, r.serverPort)
	}
	if strings.Contains(script, pageRedisBloom) {
		script = strings.ReplaceAll(script, pageRedisBloom, fakeRedisBloom(r.t, dumptest.Read(r.t, "grown")))
	}
	return script
}

// output runs a program that must succeed, and returns its standard output.
func (r *pageReader) output(dir, program string, args ...string) string {
	var said strings.Builder
	cmd := exec.CommandContext(r.t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &said
	printed, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%s\n%v\n%s%s", cmd, err, printed, &said)
	}
	return string(printed)
}
