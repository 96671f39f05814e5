import type { Locator, Page } from "@playwright/test";

/** The chat page, in a user's words. */
export class Tab {
  readonly composer: Locator;
  readonly log: Locator;
  readonly texts: Locator;
  readonly header: Locator;
  readonly banner: Locator;

  constructor(readonly page: Page) {
    this.composer = page.getByRole("textbox", { name: "Message" });
    this.log = page.getByRole("log");
    this.texts = this.log.locator(".text");
    this.header = page.locator("main > header");
    this.banner = page.getByRole("status");
  }

  button(name: string): Locator {
    return this.page.getByRole("button", { name, exact: true });
  }

  click(name: string): Promise<void> {
    return this.button(name).click();
  }

  /** Presses a button that asks first, and says yes. */
  async confirm(name: string): Promise<void> {
    await this.click(name);
    const dialog = this.page.getByRole("dialog");
    await dialog.getByRole("button", { name }).click();
    // It stays until the server has answered. The page behind it is inert, and `fill` does not wait for that to end.
    await dialog.waitFor({ state: "hidden" });
  }

  conversation(name: string): Locator {
    return this.page
      .getByRole("navigation")
      .getByRole("listitem")
      .filter({ has: this.page.getByText(name, { exact: true }) });
  }

  message(text: string): Locator {
    return this.log.getByRole("article").filter({ has: this.page.locator(".text", { hasText: text }) });
  }

  async chatWith(user: string): Promise<void> {
    await this.click("New chat");
    await this.page.getByLabel("User", { exact: true }).fill(user);
    await this.click("Start chat");
  }

  async createGroup(name: string, members: string): Promise<void> {
    await this.click("New group");
    await this.page.getByLabel("Group name").fill(name);
    await this.page.getByLabel("Members").fill(members);
    await this.click("Create group");
    await this.header.getByText(name).waitFor();
  }

  async say(...texts: string[]): Promise<void> {
    for (const text of texts) {
      await this.composer.fill(text);
      await this.composer.press("Enter");
    }
  }

  /** Presses one of a stored message's buttons. */
  async act(text: string, action: string): Promise<void> {
    await this.message(text).and(this.page.locator("[data-seq]")).hover();
    await this.click(action);
  }

  attach(name: string, mimeType: string, buffer: Buffer): Promise<void> {
    return this.page.locator("input[type=file]").setInputFiles({ name, mimeType, buffer });
  }
}
