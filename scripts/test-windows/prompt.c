// Plays the user's shell: starts boxrun.exe with this command line, in the folder $START_IN.
// Wine by itself cannot start a program in a share.
#include <windows.h>

static BOOL WINAPI stay(DWORD event) { return event == CTRL_C_EVENT; }

int main(void) {
    STARTUPINFOW start = {.cb = sizeof start};
    PROCESS_INFORMATION child;
    DWORD status;
    SetConsoleCtrlHandler(stay, TRUE);
    if (!SetCurrentDirectoryW(_wgetenv(L"START_IN"))) return 201;
    if (!CreateProcessW(L"C:\\boxrun.exe", GetCommandLineW(), NULL, NULL, TRUE, 0, NULL, NULL, &start, &child))
        return 202;
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &status);
    return status;
}
