import type { ComponentChildren, InputHTMLAttributes } from "preact";
import { useState } from "preact/hooks";
import { explain } from "./format.js";

interface FormProps {
  submit: string;
  /** Gets the trimmed value of each field by its name. If it fails, the form says why; if not, it is emptied. */
  action: (field: (name: string) => string) => unknown;
  /** Puts the fields and the button on one line. */
  inline?: boolean;
  /** Leaves what was typed in place. */
  keep?: boolean;
  children: ComponentChildren;
}

export function Form({ submit, action, inline, keep, children }: FormProps) {
  const [busy, setBusy] = useState(false);
  const [problem, setProblem] = useState("");
  const run = async (form: HTMLFormElement) => {
    const data = new FormData(form);
    setBusy(true);
    setProblem("");
    try {
      await action((name) => (data.get(name) as string).trim());
      if (!keep) form.reset();
    } catch (error) {
      setProblem(explain(error));
    }
    setBusy(false);
  };
  return (
    <form
      class="stack"
      onSubmit={(event) => {
        event.preventDefault();
        void run(event.currentTarget);
      }}
    >
      <div class={inline ? "row bottom fields" : "stack"}>
        {children}
        <button class={inline ? "button" : "button primary"} disabled={busy}>
          {submit}
        </button>
      </div>
      <Problem text={problem} />
    </form>
  );
}

export function Field({ label, ...input }: { label: string } & InputHTMLAttributes) {
  return (
    <label class="field">
      <span>{label}</span>
      <input autocomplete="off" autocapitalize="off" spellcheck={false} {...input} />
    </label>
  );
}

export function Problem({ text }: { text: string }) {
  return text ? (
    <p class="danger" role="alert">
      {text}
    </p>
  ) : null;
}
