/* The ioctls of a pseudo-terminal. */
// exact
#include "../prelude.h"
#include <asm/termios.h>

int main(void)
{
	must(mkdir("pts", 0755));
	must(sys(mount, "devpts", "pts", "devpts", 0, NULL));
	int master = must(open("pts/ptmx", O_RDWR | O_NOCTTY)), number = 0;
	struct termios modes;
	struct termios2 modes2;
	struct termio old_modes;
	struct winsize size = { 24, 80, 640, 480 };

	begin();
	sys(ioctl, master, TIOCSPTLCK, &number);
	sys(ioctl, master, TIOCGPTLCK, &number);
	sys(ioctl, master, TIOCGPTN, &number);
	sys(ioctl, -1, TIOCGPTPEER, O_RDWR | O_NOCTTY);
	sys(ioctl, master, TCGETS, &modes);
	sys(ioctl, 0, TCGETS, &modes);
	modes.c_lflag &= ~(ICANON | ECHO);
	sys(ioctl, master, TCSETS, &modes);
	sys(ioctl, master, TCGETS2, &modes2);
	sys(ioctl, master, TCSETSW2, &modes2);
	sys(ioctl, master, TCGETA, &old_modes);
	sys(ioctl, master, TCSETAF, &old_modes);
	sys(ioctl, master, TIOCSWINSZ, &size);
	sys(ioctl, master, TIOCGWINSZ, &size);
	sys(ioctl, master, TCFLSH, TCIOFLUSH);
	sys(ioctl, master, TCXONC, TCOON);
	sys(ioctl, master, TCSBRK, 1);
	sys(ioctl, master, TIOCGPGRP, &number);
	sys(ioctl, -1, TIOCSPGRP, &number);
	sys(ioctl, master, TIOCGETD, &number);
	sys(ioctl, master, TIOCOUTQ, &number);
	sys(ioctl, master, TIOCEXCL);
	sys(ioctl, master, TIOCGEXCL, &number);
	sys(ioctl, -1, TIOCSCTTY, 1);
	sys(ioctl, -1, TIOCNOTTY);
	sys(ioctl, -1, TIOCSTI, "x");
	sys(ioctl, -1, TIOCSIG, SIGINT);
	sys(ioctl, -1, TIOCMSET, &(int){ TIOCM_DTR | TIOCM_RTS });
	sys(ioctl, -1, TIOCMBIS, &(int){ -1 });
	sys(ioctl, master, TCSETS, BAD_ADDRESS);
	memset(&modes2, 0xff, sizeof(modes2));
	sys(ioctl, -1, TCSETS2, &modes2);
	memset(&modes2, 0, sizeof(modes2));
	sys(ioctl, -1, TCSETSF2, &modes2);
	end();
}
