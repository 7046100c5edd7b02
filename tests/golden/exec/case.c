/* Arguments of programs that run, and of programs that do not. */
#include "../prelude.h"

int main(int argc, char **argv)
{
	char *words[] = { "case", "", "a word that is longer than thirty-two bytes", NULL };
	char *unreadable[] = { "case", BAD_ADDRESS, NULL };
	char *one[] = { "A=1", NULL }, *two[] = { "A=1", "B=2", NULL };
	char *many[35] = { [0 ... 33] = "x" };
	if (argc > 1)
		return 0;

	begin();
	sys(execve, "missing", words, one);
	sys(execve, "missing", many, two + 2);
	sys(execve, "missing", unreadable, NULL);
	sys(execve, "missing", BAD_ADDRESS, BAD_ADDRESS);
	sys(execveat, AT_FDCWD, "missing", NULL, two, AT_SYMLINK_NOFOLLOW);
	sys(execve, "./case", words, two);
}
