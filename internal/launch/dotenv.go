package launch

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"regexp"

	"github.com/joho/godotenv"
)

// dotenvNames are the files in the working folder from which programs load variables.
var dotenvNames = []string{".env", ".env.local"}

// dotenv is one such file. Its values are nil if it cannot be parsed.
type dotenv struct {
	name   string
	text   []byte
	values map[string]string
}

func (p *Plan) readDotenvs() (files []dotenv) {
	for _, name := range dotenvNames {
		// A folder is a virtualenv, and what is read from a pipe would be lost to the program.
		if info, err := os.Stat(p.resolve(name)); err != nil || !info.Mode().IsRegular() {
			continue
		}
		text, _ := os.ReadFile(p.resolve(name)) // then the program cannot read it either
		file := dotenv{name: name, text: bytes.TrimPrefix(text, []byte("\uFEFF"))}
		if values, err := godotenv.UnmarshalBytes(file.text); err == nil { // the error quotes the file, keys and all
			file.values = values
		}
		files = append(files, file)
	}
	return files
}

// get fails if the file sets the variable to something that cannot be worked out from the file.
func (f dotenv) get(variable string) (string, error) {
	line := regexp.MustCompile(`(?m)^\s*(export\s+)?` + variable + `\s*[=:].*`).Find(f.text)
	value := f.values[variable]
	if line != nil && f.values == nil || value == "" && bytes.Contains(line, []byte("$")) {
		return "", fmt.Errorf("cannot read %s from %s: set it in the environment", variable, f.name)
	}
	return value, nil
}

// baseURL returns the first of the variables that the program would have found, in its environment or else in the
// files. Loaders keep a variable that is set, so once the run has set its own the program no longer sees the files'.
//
// Whether the program loads a file cannot be known. Where a wrong guess would send the key to a provider
// that it is not for, the user has to say.
func (p *Plan) baseURL(files []dotenv, key string, variables ...string) (string, error) {
	for _, variable := range variables {
		if url := p.Env.Get(variable); url != "" {
			return url, nil
		}
		found := ""
		for _, file := range files {
			url, err := file.get(variable)
			switch own := p.Env.Get(key); {
			case err != nil:
				return "", err
			case url == "":
			case found != "" && url != found:
				return "", fmt.Errorf("%s and %s differ on %s: set it in the environment", files[0].name, file.name, variable)
			case own != "" && own != file.values[key]:
				return "", fmt.Errorf("%s sets %s, and the %s in the environment may be another provider's: set both there, or neither", file.name, variable, key)
			}
			found = cmp.Or(found, url)
		}
		if found != "" {
			return found, nil
		}
	}
	return "", nil
}
