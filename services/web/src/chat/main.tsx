import { render } from "preact";
import { explain } from "../shared/format.js";
import { loadConfig, resume, signIn, type Credentials } from "./login.js";
import type { Chat } from "./model/chat.js";
import { App } from "./view/app.js";
import { SignIn, Unreachable } from "./view/sign-in.js";

const show = (chat: Chat) => render(<App chat={chat} />, document.body);

try {
  const config = await loadConfig();
  const chat = await resume(config);
  const onSubmit = async (credentials: Credentials) => show(await signIn(config, credentials));
  if (chat) show(chat);
  else render(<SignIn dev={config.dev} onSubmit={onSubmit} />, document.body);
} catch (error) {
  render(<Unreachable problem={explain(error)} />, document.body);
}
