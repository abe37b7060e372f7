package engine_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/turnpipe/turnpipe/engine"
)

// Fields that this package does not know survive a change to the message.
func ExampleMessage() {
	var m engine.Message
	if err := json.Unmarshal([]byte(`{"role":"user","content":"Hello","channel":"sms"}`), &m); err != nil {
		log.Fatal(err)
	}
	m.Name = "ann"
	text, _ := json.Marshal(m)
	fmt.Println(m.Text())
	fmt.Println(string(text))
	// Output:
	// Hello
	// {"role":"user","name":"ann","content":"Hello","channel":"sms"}
}

func ExampleJSON_With() {
	arguments, _ := engine.ParseJSON([]byte(`{ "path": "a.txt", "token": "secret" }`))
	fmt.Println(arguments.With("token", engine.JSONString("[redacted]")))
	// Output: {"path":"a.txt","token":"[redacted]"}
}
