#include "cli/commands.h"
#include "cli/completions.h"
#include "cli/console.h"
#include "cli/help.h"
#include "cli/man_page.h"
#include "util/interrupt.h"
#include "util/spelling.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static const cli_command *const commands[] = {
    &sing_command,    &render_command, &transcribe_command, &say_command,     &talk_command,
    &segment_command, &ask_command,    &tokenize_command,   &batch_command,   &serve_command,
    &pull_command,    &cache_command,  &convert_command,    &inspect_command, &bench_command};

/* Takes the text. */
static motet_status print(char *text, motet_error *err)
{
    motet_status status = console_print(text, err);
    free(text);
    return status;
}

static motet_status find_command(const char *name, const cli_command **command, motet_error *err)
{
    spelling guess = {.typed = name};
    for (size_t i = 0; i < COUNT(commands); i++) {
        *command = commands[i];
        if (same_text(name, commands[i]->name)) return MOTET_OK;
        spelling_offer(&guess, commands[i]->name);
    }
    if (name[0] == '-')
        return REFUSE(err, "a command comes before %s, as in motet sing %s; see motet --help", name, name);
    if (guess.best) return REFUSE(err, "there is no command \"%s\"; did you mean %s?", name, guess.best);
    return REFUSE(err, "there is no command \"%s\"; see motet --help", name);
}

static motet_status dispatch(char **words, size_t n_words, cli_options *options, session *run, motet_error *err)
{
    const cli_command *command;
    if (!n_words) {
        run->advice = help_for_program(commands, COUNT(commands));
        return REFUSE(err, "name a command");
    }
    if (same_text(words[0], "--version") && n_words == 1) return print(format_text("motet %s\n", motet_version()), err);
    if (same_text(words[0], "--man")) return print(man_page(commands, COUNT(commands)), err);
    if (same_text(words[0], "--completions")) {
        char *script = completions_for(n_words == 2 ? words[1] : NULL, commands, COUNT(commands));
        return script ? print(script, err) : REFUSE(err, "--completions takes one shell: bash, zsh or fish");
    }
    if (same_text(words[0], "--help") || same_text(words[0], "-h") || same_text(words[0], "help")) {
        if (n_words == 1) return print(help_for_program(commands, COUNT(commands)), err);
        TRY(find_command(words[1], &command, err));
        return print(help_for_command(command), err);
    }
    TRY(find_command(words[0], &command, err));
    TRY(options_parse(command, words + 1, n_words - 1, options, err));
    if (options_get(options, "help")) return print(help_for_command(command), err);
    TRY(session_open(run, options, err));
    return command->run(run, err);
}

/* Otherwise a file that we open could take a closed stream's number, and get its messages. */
static void fill_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) exit(1);
}

static int exit_status(motet_status status)
{
    switch (status) {
    case MOTET_OK:
    case MOTET_DONE: return 0;
    case MOTET_BAD_INPUT:
    case MOTET_BAD_MODEL: return 2;
    case MOTET_CANCELLED: return 130;
    default: return 1;
    }
}

int main(int argc, char **argv)
{
    cli_options options = {0};
    session run = {0};
    motet_error err = {0};
    fill_closed_streams();
    interrupt_install();
    motet_status status = dispatch(argv + 1, argc > 1 ? (size_t)argc - 1 : 0, &options, &run, &err);
    if (exit_status(status)) console_warn("motet: %s", status == MOTET_CANCELLED ? "interrupted" : err.message);
    if (run.advice) console_warn("%s", run.advice);
    session_close(&run);
    options_free(&options);
    return exit_status(status);
}
