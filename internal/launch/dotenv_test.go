package launch

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnyOtherProgramsProviderIsFoundInItsDotenv(t *testing.T) {
	const router = "OPENAI_BASE_URL=http://router.test\nOPENAI_API_KEY=sk-router\n"
	for name, c := range map[string]struct {
		dotenv, local, env string
		url, refusal       string
	}{
		"in .env":              {dotenv: router, url: "http://router.test"},
		"in .env.local":        {dotenv: "A=b", local: router, url: "http://router.test"},
		"as Windows writes it": {dotenv: "\uFEFFexport OPENAI_API_BASE=\"http://router.test\" # mine\r\n", url: "http://router.test"},
		"the environment wins": {dotenv: router, env: "OPENAI_BASE_URL=http://env.test", url: "http://env.test"},
		"the same key":         {dotenv: router, env: "OPENAI_API_KEY=sk-router", url: "http://router.test"},
		"broken elsewhere":     {dotenv: "not-a-variable!", url: openAIURL},
		"another key":          {dotenv: router, env: "OPENAI_API_KEY=sk-own", refusal: "may be another provider's"},
		"two providers":        {dotenv: router, local: "OPENAI_BASE_URL=http://local.test", refusal: "differ on OPENAI_BASE_URL"},
		"broken":               {dotenv: "not-a-variable!\n" + router, refusal: "python: cannot read OPENAI_BASE_URL from .env"},
		"from elsewhere":       {dotenv: "OPENAI_BASE_URL=${ROUTER}", refusal: "cannot read OPENAI_BASE_URL"},
	} {
		t.Run(name, func(t *testing.T) {
			u := user{env: []string{c.env}, files: map[string]string{"project/.env": c.dotenv, "project/.env.local": c.local}}
			p, err := u.prepare(t, "python", "app.py")
			if c.refusal == "" {
				require.NoError(t, err)
				assert.Equal(t, c.url, p.Providers["openai"].URL)
				return
			}
			require.ErrorContains(t, err, c.refusal)
			assert.NotContains(t, err.Error(), "sk-")
			u.upstream = &Upstream{}
			u.run(t, "python app.py")
		})
	}
	virtualenv := user{files: map[string]string{"project/.env/pyvenv.cfg": ""}}
	assert.Equal(t, openAIURL, virtualenv.run(t, "python app.py").Providers["openai"].URL)
}
