import { render } from "preact";
import { useState } from "preact/hooks";
import { Field, Form } from "../shared/form.js";
import { Api } from "./api.js";
import { Console } from "./console.js";

/** The key opens the whole API, so it is kept in memory alone: a reload asks for it again. */
function Root() {
  const [api, setApi] = useState<Api>();
  if (api) return <Console api={api} onSignOut={() => setApi(undefined)} />;

  const signIn = async (field: (name: string) => string) => {
    const candidate = new Api(field("key"));
    await candidate.bans("");
    setApi(candidate);
  };
  return (
    <main class="gate">
      <Form submit="Open console" action={signIn}>
        <img src="icon.svg" alt="" width={48} height={48} />
        <h1>Longline console</h1>
        <p class="muted">The key stays in this tab's memory, and goes only to this server.</p>
        <Field label="API key" name="key" type="password" autocomplete="current-password" required autofocus />
      </Form>
    </main>
  );
}

render(<Root />, document.body);
