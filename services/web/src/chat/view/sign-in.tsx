import { Field, Form, Problem } from "../../shared/form.js";
import type { Credentials } from "../login.js";

export function SignIn({ dev, onSubmit }: { dev: boolean; onSubmit: (credentials: Credentials) => Promise<void> }) {
  return (
    <main class="gate">
      <Form submit="Sign in" action={(field) => onSubmit(dev ? { name: field("name") } : { token: field("token") })}>
        <img src="icon.svg" alt="" width={48} height={48} />
        <h1>Longline</h1>
        <p class="muted">
          {dev
            ? "This is a development server, so any name will do. Pick another in a second tab, and talk to yourself."
            : "Paste a token from your app's login system."}
        </p>
        {dev ? (
          <Field label="Your name" name="name" placeholder="alice" required autofocus />
        ) : (
          <Field label="Token" name="token" type="password" required autofocus />
        )}
      </Form>
    </main>
  );
}

export function Unreachable({ problem }: { problem: string }) {
  return (
    <main class="gate">
      <Form submit="Try again" action={() => location.reload()}>
        <h1>The chat cannot start</h1>
        <Problem text={problem} />
      </Form>
    </main>
  );
}
