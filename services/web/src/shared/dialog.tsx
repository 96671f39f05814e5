import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Form } from "./form.js";
import { IconButton } from "./icon.js";

interface Props {
  title: string;
  onClose: () => void;
  children: ComponentChildren;
}

/** Modal for as long as it is rendered. The browser traps focus in it, and closes it on Escape. */
export function Dialog({ title, onClose, children }: Props) {
  const ref = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const dialog = ref.current;
    dialog?.showModal();
    dialog?.querySelector("input")?.focus();
    // Closing it before it is removed gives the focus back.
    return () => dialog?.close();
  }, []);
  return (
    <dialog ref={ref} aria-label={title} onCancel={onClose}>
      <header class="row">
        <h2 class="grow">{title}</h2>
        <IconButton icon="close" label="Close" onClick={onClose} />
      </header>
      <div class="stack">{children}</div>
    </dialog>
  );
}

interface ConfirmProps {
  label: string;
  /** What will happen. */
  warning: string;
  action: () => Promise<unknown>;
}

/** A button for what cannot be undone. */
export function ConfirmButton({ label, warning, action }: ConfirmProps) {
  const [asking, setAsking] = useState(false);
  const close = () => setAsking(false);
  return (
    <>
      <button class="button small danger" onClick={() => setAsking(true)}>
        {label}
      </button>
      {asking && (
        <Dialog title={`${label}?`} onClose={close}>
          <Form submit={label} action={() => action().then(close)}>
            <p>{warning}</p>
          </Form>
        </Dialog>
      )}
    </>
  );
}
