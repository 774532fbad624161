// A stand-in for wsl.exe. It splits its command line as the real one does, leaves the parts in
// C:\request for machine.py to carry out in Linux, and passes on what comes back in C:\reply.
#include <stdio.h>
#include <windows.h>

static FILE *request;

static void put(const wchar_t *text, int length) {
    static char bytes[4 * 32768];
    int size = WideCharToMultiByte(CP_UTF8, 0, text, length, bytes, sizeof bytes, NULL, NULL);
    fwrite(bytes, 1, size, request);
    fputc(0, request);
}

// Puts one word, which ends at a blank. One pair of quotes may count, but never an escape.
static wchar_t *put_word(wchar_t *line, BOOL knows_quotes) {
    BOOL is_quoted = knows_quotes && *line == L'"';
    line += is_quoted;
    size_t length = wcscspn(line, is_quoted ? L"\"" : L" \t");
    put(line, length);
    line += length + is_quoted;
    return line + wcsspn(line, L" \t");
}

static BOOL WINAPI note_interrupt(DWORD event) {
    fclose(fopen("C:\\interrupted", "w"));
    return event == CTRL_C_EVENT;
}

int main(void) {
    SetConsoleCtrlHandler(note_interrupt, TRUE);
    request = fopen("C:\\request.part", "wb");
    wchar_t *utf8 = _wgetenv(L"WSL_UTF8");
    put_word(utf8 ? utf8 : L"", FALSE);

    wchar_t *line = put_word(GetCommandLineW(), TRUE);
    BOOL is_folder = FALSE;
    while (*line && wcsncmp(line, L"--exec ", 7)) {
        BOOL next_is_folder = !wcsncmp(line, L"--cd ", 5);
        line = put_word(line, is_folder);
        is_folder = next_is_folder;
    }
    if (*line) {
        int count;
        wchar_t **words = CommandLineToArgvW(put_word(line, FALSE), &count);
        for (int i = 0; i < count; i++) put(words[i], wcslen(words[i]));
    }
    fclose(request);
    MoveFileA("C:\\request.part", "C:\\request");

    FILE *reply;
    for (int waits = 0; !(reply = fopen("C:\\reply", "rb")); waits++) {
        if (waits == 6000) return -1;
        Sleep(10);
    }
    static struct { int status, out_size, err_size; char text[1 << 20]; } answer;
    fread(&answer, 1, sizeof answer, reply);
    fclose(reply);
    remove("C:\\reply");
    DWORD written;
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), answer.text, answer.out_size, &written, NULL);
    WriteFile(GetStdHandle(STD_ERROR_HANDLE), answer.text + answer.out_size, answer.err_size, &written, NULL);
    return answer.status;
}
